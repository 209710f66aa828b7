"""The table of served libraries. The finder, the installer, the doctor, the docs and the tests all read it.

To serve another library, add a row here and a folder beside this file: `NAME` for a whole package, or `NAME_parts`
for what we put into the original's own Python layer.

Nothing slow is imported, not even `typing` or `re`, because every Python process under `any3d run` reads this table.
"""

import os


class Library:
    """One library whose import name any3d answers to.

    Args:
        name: The name under which programs import it.
        version: The release of the original whose interface we follow.
        modules: What programs import from it. The doctor imports each of these.
        has: A short statement of what we serve. It ends the error for a name that we lack.
        distributions: The canonical names under which pip knows the original. By default, `name` with hyphens.
        forks: A regular expression for the whole canonical names of its repositories and forks. Those that only add
            a word such as -rocm or -cu121 are known without it.
        keeps: The requirement that brings the original's own Python layer, where we use that layer. If it is
            installed, it comes before a whole package of ours.
        needs: For a layer that `keeps` gives as the URL of its source: what building and using it needs.
        build_variables: Likewise, the environment variables with which its build compiles nothing.
        replaces: Modules of the kept layer that are never run, each with the module of `NAME_parts` that stands in.
        overlays: Modules of the kept layer that are run, and then given the names in `__all__` of one of ours.
        tried: The original's module that holds its compiled part. If it is installed, and the function of its name in
            `trials.py` passes, the original is left alone.
        metadata: For a library that programs probe for. With "shown", `importlib.metadata` reports `version` as if it
            were installed. With "hidden", the answers make them take it for absent.
        is_nested: Whether programs build it into a package of their own. It is then served inside any package.
        is_built: Whether programs build it as they run, with `torch.utils.cpp_extension.load`. That then returns ours.
    """

    def __init__(
        self,
        name: str,
        version: str,
        *,
        modules: tuple[str, ...],
        has: str,
        distributions: tuple[str, ...] = (),
        forks: str = "",
        keeps: str = "",
        needs: tuple[str, ...] = (),
        build_variables: dict[str, str] | None = None,
        replaces: dict[str, str] | None = None,
        overlays: dict[str, str] | None = None,
        tried: str = "",
        metadata: str = "",
        is_nested: bool = False,
        is_built: bool = False,
    ) -> None:
        self.name, self.version, self.modules, self.has = name, version, modules, has
        self.distributions = distributions or (name.replace("_", "-"),)
        self.forks, self.keeps, self.needs, self.build_variables = forks, keeps, needs, build_variables or {}
        self.replaces, self.overlays = replaces or {}, overlays or {}
        self.tried, self.metadata, self.is_nested, self.is_built = tried, metadata, is_nested, is_built
        self.folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), name)


_ROWS = (
    Library("nvdiffrast", "0.4.0", modules=("nvdiffrast.torch",), has="every public name of nvdiffrast.torch"),
    Library(
        "gsplat",
        "1.5.3",
        modules=("gsplat", "gsplat.distributed"),
        has="3D and 2D Gaussians, with every lens and their stages",
        keeps="gsplat==1.5.3",
        replaces={"gsplat.cuda._backend": "backend"},  # the original starts a build when it runs
        overlays={"gsplat.cuda._wrapper": "stages", "gsplat.rendering": "rendering", "gsplat.distributed": "launcher"},
    ),
    Library(
        "diff_gaussian_rasterization",
        "",
        modules=("diff_gaussian_rasterization",),
        has="the rasterizer and its settings, in the flavours of the common forks",
        forks=r"diff-gaussian-rasterization-w-depth",
    ),
    Library(
        "diff_surfel_rasterization", "", modules=("diff_surfel_rasterization",), has="the rasterizer and its settings"
    ),
    Library("fused_ssim", "", modules=("fused_ssim",), has="fused_ssim and fused_ssim3d"),
    Library("simple_knn", "", modules=("simple_knn._C",), has="distCUDA2"),
    Library(
        "spconv",
        "2.3.8",
        modules=("spconv.pytorch", "spconv.utils"),
        has="the layers, containers and tables of spconv.pytorch, and the voxel generators for the CPU",
    ),
    Library("cumm", "0.7.11", modules=("cumm.tensorview",), has="the arrays that spconv.utils takes and gives"),
    Library(
        "flash_attn",
        "2.8.3",
        modules=("flash_attn", "flash_attn.bert_padding"),
        has="flash_attn_func, its packed and variable-length forms, and bert_padding",
        forks=r"flash-attention",
        tried="flash_attn",
        metadata="hidden",  # or transformers imports more of it than we have
    ),
    Library(
        "xformers",
        "0.0.32",
        modules=("xformers.ops",),
        has="memory_efficient_attention with its masks, and unbind",
        tried="xformers",
        metadata="shown",  # or diffusers refuses to use it when it is asked to
    ),
    Library("kaolin", "0.18.0", modules=("kaolin",), has="cameras, meshes and their files, and easy_render"),
    Library(
        "pytorch3d",
        "0.7.9",
        modules=("pytorch3d.transforms", "pytorch3d.renderer"),
        has="meshes, point clouds and their renderers, on the Python layer that 'any3d install pytorch3d' adds",
        keeps="https://github.com/facebookresearch/pytorch3d/archive/refs/tags/v0.7.9.zip",
        needs=("iopath", "setuptools", "wheel"),
        build_variables={"PYTORCH3D_NO_EXTENSION": "1"},
        replaces={"pytorch3d._C": "_C"},
        tried="pytorch3d._C",
    ),
    Library(
        "flex_gemm",
        "1.0.0",
        modules=("flex_gemm.ops.spconv", "flex_gemm.ops.grid_sample"),
        has="the convolutions, sampling and curves of flex_gemm.ops, without its kernels",
        forks=r"flexgemm",
    ),
    Library("cumesh", "0.0.1", modules=("cumesh", "cumesh.remeshing"), has="CuMesh, cuBVH, Atlas and remeshing"),
    Library(
        "o_voxel",
        "0.0.1",
        modules=("o_voxel.convert", "o_voxel.postprocess"),
        has="the dual grid, to_glb, files, curves and the voxel renderer, without voxelizing materials",
    ),
    Library(
        "nvdiffrec_render",
        "",
        modules=("nvdiffrec_render.light", "nvdiffrec_render.renderutils"),
        has="EnvironmentLight, the cube-map filters, xfm_points and xfm_vectors",
        forks=r"nvdiffrec",
    ),
    Library(
        "renderutils_plugin",
        "",
        modules=("renderutils_plugin",),
        has="every function that nvdiffrec calls",
        is_built=True,
    ),
    Library("vox2seq", "", modules=("vox2seq",), has="encode and decode"),
    Library("diso", "0.1.4", modules=("diso",), has="DiffMC and DiffDMC"),
    Library("torchmcubes", "", modules=("torchmcubes",), has="marching_cubes and grid_interp"),
    Library("custom_rasterizer", "0.1", modules=("custom_rasterizer",), has="rasterize and interpolate"),
    Library("custom_rasterizer_kernel", "", modules=("custom_rasterizer_kernel",), has="rasterize_image"),
    Library(
        "mesh_inpaint_processor",
        "",
        modules=("mesh_inpaint_processor",),
        has="meshVerticeInpaint",
        is_nested=True,
    ),
    Library("texture_baker", "0.0.1", modules=("texture_baker",), has="TextureBaker"),
    Library("uv_unwrapper", "0.0.1", modules=("uv_unwrapper",), has="Unwrapper"),
    Library(
        "torch_cluster",
        "1.6.3",
        modules=("torch_cluster",),
        has="fps, knn, radius, nearest, grid_cluster and the two graphs",
        forks=r"pytorch-cluster",
        tried="torch_cluster",
    ),
    Library(
        "torch_scatter",
        "2.1.2",
        modules=("torch_scatter", "torch_scatter.composite"),
        has="every scatter, segment and gather function",
        forks=r"pytorch-scatter",
        tried="torch_scatter",
    ),
    Library(
        "pointnet2_ops",
        "3.0.0",
        modules=("pointnet2_ops._ext", "pointnet2_ops.pointnet2_utils"),
        has="_ext, pointnet2_utils and pointnet2_modules",
        forks=r"pointnet2(-ops-lib|-pytorch)?",
    ),
    Library(
        "tinycudann",
        "1.7",
        modules=("tinycudann",),
        has="Encoding, Network and NetworkWithInputEncoding",
        forks=r"tiny-cuda-nn",
    ),
    Library("natten", "0.21.0", modules=("natten", "natten.functional"), has="na1d, na2d and na3d", tried="natten"),
)
LIBRARIES = {library.name: library for library in _ROWS}


def chosen_names() -> list[str]:
    """The names that `ANY3D_ONLY` and `ANY3D_SKIP` leave to any3d."""
    only, skip = listed_in("ANY3D_ONLY"), listed_in("ANY3D_SKIP")
    return [name for name in only or LIBRARIES if name not in skip]


def listed_in(variable: str) -> list[str]:
    names = os.environ.get(variable, "").replace(",", " ").replace("-", "_").split()
    if unknown := [name for name in names if name not in LIBRARIES]:
        raise ValueError(f"{variable} may list {', '.join(LIBRARIES)}; got {', '.join(unknown)}")
    return names
