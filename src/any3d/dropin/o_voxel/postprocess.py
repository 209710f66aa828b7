"""From generated voxels to a textured mesh."""

import math
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from any3d import image, mesh, sparse, surface
from any3d.dropin.cumesh import CuMesh
from any3d.dropin.cumesh.bvh import on_best_device
from any3d.dropin.flex_gemm.ops._grid import as_indices

from ._grid import Grid, read_grid

if TYPE_CHECKING:
    import trimesh

_LARGEST_HOLE, _LEAST_AREA = 3e-2, 1e-5


def to_glb(
    vertices: Tensor,
    faces: Tensor,
    attr_volume: Tensor,
    coords: Tensor,
    attr_layout: dict[str, slice],
    aabb: Any,
    voxel_size: Any = None,
    grid_size: Any = None,
    decimation_target: int = 1_000_000,
    texture_size: int = 2048,
    remesh: bool = False,
    remesh_band: float = 1,
    remesh_project: float = 0.9,
    mesh_cluster_threshold_cone_half_angle_rad: float = math.pi / 2,
    mesh_cluster_refine_iterations: int = 0,
    mesh_cluster_global_iterations: int = 1,
    mesh_cluster_smooth_strength: float = 1,
    verbose: bool = False,
    use_tqdm: bool = False,
) -> "trimesh.Trimesh":
    from tqdm import tqdm

    grid = read_grid("to_glb", aabb, voxel_size, None if voxel_size is not None else grid_size)
    with tqdm(total=4, desc="Extracting GLB", disable=not use_tqdm) as bar:

        def report(stage: str, vertices: Tensor, faces: Tensor) -> None:
            bar.update()
            if verbose:
                bar.write(f"{stage}: {len(vertices)} vertices, {len(faces)} faces")

        source = surface.fill_holes(*on_best_device(vertices, faces), _LARGEST_HOLE)
        tree = surface.build_bvh(*source)
        report("After filling holes", *source)
        if remesh:
            light = surface.simplify(*_shell(tree, grid, remesh_band, remesh_project), decimation_target)
        else:
            light = _cleaned(source, decimation_target)
        report("After simplifying", *light)
        if not len(light.faces):
            raise ValueError(f"to_glb: nothing is left to export, got a mesh of {len(faces)} faces")

        work = CuMesh()
        work.init(*light)
        clustering = {
            "threshold_cone_half_angle_rad": mesh_cluster_threshold_cone_half_angle_rad,
            "refine_iterations": mesh_cluster_refine_iterations,
            "global_iterations": mesh_cluster_global_iterations,
            "smooth_strength": mesh_cluster_smooth_strength,
        }
        cut = work.uv_unwrap(clustering, return_vmaps=True)
        vertices, faces, uvs, rows = (each.to(light.faces.device) for each in cut)
        report("After unwrapping", vertices, faces)
        texels = _baked(vertices, faces, uvs, texture_size, tree, grid, attr_volume, coords)
        report("After baking", vertices, faces)
    return _as_trimesh(
        vertices, faces, uvs, work.read_vertex_normals()[rows], _material(texels, attr_layout, not remesh)
    )


def _shell(tree: surface.Bvh, grid: Grid, band: float, project: float) -> surface.Surface:
    resolution, side = max(grid.shape), float((grid.box[1] - grid.box[0]).max())
    size = side * (resolution + 3 * band) / resolution
    return surface.remesh(tree, resolution, band=band, project=project, centre=grid.box.mean(0), size=size)


def _cleaned(current: surface.Surface, target: int) -> surface.Surface:
    for most in 3 * target, target:
        current = surface.remove_duplicate_faces(*surface.simplify(*current, most))
        current = surface.remove_small_parts(*surface.split_non_manifold(*current), _LEAST_AREA)
        current = surface.fill_holes(*current, _LARGEST_HOLE)
    return current._replace(faces=surface.unify_winding(current.faces))


def _baked(
    vertices: Tensor,
    faces: Tensor,
    uvs: Tensor,
    size: int,
    tree: surface.Bvh,
    grid: Grid,
    values: Tensor,
    coords: Tensor,
) -> Tensor:
    """uint8 [size, size, channels]: the voxels' values at the point of the full mesh that is closest to each texel."""
    device = vertices.device
    seen = mesh.rasterize(F.pad(F.pad(2 * uvs - 1, (0, 1)), (0, 1), value=1)[None], faces, (size, size))[0]
    is_used = seen[0, ..., 3] > 0
    points = surface.snap(tree, mesh.interpolate(vertices, seen, faces)[0][0][is_used])
    del seen
    sites = sparse.Sites(F.pad(as_indices(coords).to(device), (1, 0)), grid.shape, 1)
    in_voxels = (points - grid.box[0].to(device)) / grid.voxel_size.to(device)
    texels = points.new_empty(size, size, values.shape[1])
    texels[is_used] = sparse.sample_voxels(values.detach().to(device, torch.float32), sites, in_voxels[None])[0]
    return image.fill_unknown(texels.nan_to_num_(), is_used).mul_(255).round_().clamp_(0, 255).byte()


def _material(texels: Tensor, layout: dict[str, slice], is_double_sided: bool) -> Any:
    from trimesh.visual.material import PBRMaterial

    colour, metallic, roughness, alpha = (
        texels[..., layout[n]] for n in ("base_color", "metallic", "roughness", "alpha")
    )
    return PBRMaterial(
        baseColorTexture=Image.fromarray(torch.cat([colour, alpha], 2).cpu().numpy()),
        baseColorFactor=[255, 255, 255, 255],
        metallicRoughnessTexture=Image.fromarray(F.pad(torch.cat([roughness, metallic], 2), (1, 0)).cpu().numpy()),
        metallicFactor=1.0,
        roughnessFactor=1.0,
        alphaMode="OPAQUE",
        doubleSided=is_double_sided,
    )


def _as_trimesh(vertices: Tensor, faces: Tensor, uvs: Tensor, normals: Tensor, material: Any) -> "trimesh.Trimesh":
    """glTF has y up where the voxels have z, and trimesh counts v from the last row of a picture."""
    import trimesh

    vertices, normals = (torch.stack([p[:, 0], p[:, 2], -p[:, 1]], 1).cpu() for p in (vertices, normals))
    uv = torch.stack([uvs[:, 0], 1 - uvs[:, 1]], 1).cpu().numpy()
    visual = trimesh.visual.TextureVisuals(uv=uv, material=material)
    return trimesh.Trimesh(
        vertices.numpy(), faces.cpu().numpy(), vertex_normals=normals.numpy(), visual=visual, process=False
    )
