"""What is known of the distributions that are tied to CUDA, or to one build of PyTorch."""

import enum
import re
from typing import NamedTuple
from urllib.parse import unquote

from any3d.dropin.libraries import LIBRARIES

COMPANIONS = "torchvision", "torchaudio"
"""They are compiled against PyTorch, so they must come from where it came."""


class Kind(enum.Enum):
    PYTORCH = enum.auto()
    SERVED = enum.auto()
    UNNEEDED = enum.auto()
    BLOCKS = enum.auto()


class Verdict(NamedTuple):
    kind: Kind
    reason: str


def _served(name: str) -> Verdict:
    return Verdict(Kind.SERVED, f"any3d serves {name}")


def _blocks(what: str) -> Verdict:
    return Verdict(Kind.BLOCKS, f"{what}; any3d does not replace it")


GSPLAT = Verdict(
    Kind.SERVED, f"replaced by gsplat {LIBRARIES['gsplat'].version}'s pure-Python package, on any3d's kernels"
)
PYTORCH3D = Verdict(Kind.SERVED, "replaced by its Python layer alone, on any3d's kernels")
_CUDA_BUILD = _blocks("a build for CUDA")

# The first pattern that matches a whole canonical name decides.
_VERDICTS = {
    r"torch|(pytorch-)?triton(-rocm|-windows)?": Verdict(Kind.PYTORCH, "the installed PyTorch is kept"),
    "|".join(COMPANIONS): Verdict(Kind.PYTORCH, "the version that matches the installed PyTorch is used"),
    r"nvdiffrast": _served("nvdiffrast"),
    r"(spconv|cumm)(-cu\d+|-rocm)?": _served("spconv"),
    r"diff-gaussian-rasterization": _served("diff_gaussian_rasterization"),
    r"simple-knn": _served("simple_knn"),
    r"kaolin": _served("kaolin"),
    r"flash-att(n|ention)": _served("flash_attn"),
    r"xformers": _served("xformers"),
    r"gsplat": GSPLAT,
    r"pytorch3d": PYTORCH3D,
    r"nvidia-(.*-cu\d+|pyindex|cuda-.*|cu(blas|fft|file|rand|solver|sparse)|nvjitlink|nvtx)"
    r"|cuda-(python|bindings|toolkit)": (Verdict(Kind.UNNEEDED, "part of CUDA; PyTorch brings what it needs")),
    r"bitsandbytes|auto-gptq|autoawq": Verdict(Kind.UNNEEDED, "a CUDA build that only quantized models need"),
    r"sageattention|apex": Verdict(Kind.UNNEEDED, "an optional speed-up for CUDA"),
    r"diffoctreerast": _blocks("draws radiance fields"),
    r"vox2seq": _blocks("orders voxels for serialized attention"),
    r"torchsparse|minkowskiengine|flex-?gemm": _blocks("sparse convolution, where spconv cannot be chosen instead"),
    r"tinycudann|tiny-cuda-nn|fused-(ssim|bilagrid)|pointnet2-ops(-lib)?|o-voxel|cumesh|nvdiffrec-render|diso|nerfacc"
    r"|custom-rasterizer|pycuda|tensorrt|faiss-gpu": _blocks("a CUDA extension"),
    r".*-cu(da)?\d+x?": _CUDA_BUILD,
}
PLACEHOLDERS = "nvdiffrast", "flash-attn", "xformers", "kaolin", "pytorch3d", "bitsandbytes", "triton", *COMPANIONS
"""Those that other packages often depend on."""

_CUDA_VERSION = re.compile(r"\+\w*cu\d{2,3}", re.IGNORECASE)
_CUDA_SOURCE = re.compile(
    r"(?<![a-z])cu\d{2,3}(?!\d)|//([\w.-]+\.)?(pytorch\.org|pyg\.org|nvidia\.com|nvidia-kaolin[\w.-]*)(/|$)",
    re.IGNORECASE,
)


def judge(names: tuple[str, ...], version: str) -> Verdict | None:
    """Why a package is left out, or None if it is to be installed. `version` may be a URL."""
    for name in names:
        for pattern, verdict in _VERDICTS.items():
            if re.fullmatch(pattern, name):
                return verdict
    return _CUDA_BUILD if _CUDA_VERSION.search(unquote(version)) else None


def offers_cuda_builds(source: str) -> bool:
    """For an index or a page of links."""
    return bool(_CUDA_SOURCE.search(source))
