"""From generated voxels to a textured mesh."""

import math
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from any3d import surface
from any3d.dropin.cumesh.bvh import on_best_device
from any3d.dropin.flex_gemm.ops._grid import as_indices
from any3d.surface.normals import shading_normals
from any3d.surface.unwrap import DEFAULT_ANGLE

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
        report("After filling holes", *source)
        if remesh:
            light = surface.simplify(
                *_shell(surface.build_bvh(*source), grid, remesh_band, remesh_project), decimation_target
            )
        else:
            light = _cleaned(source, decimation_target)
        light = surface.remove_degenerate_faces(*light)
        report("After simplifying", *light)
        if not len(light.faces):
            raise ValueError(f"to_glb: nothing is left to export, got a mesh of {len(faces)} faces")

        angle = min(mesh_cluster_threshold_cone_half_angle_rad, DEFAULT_ANGLE)
        cut = surface.unwrap(*light, texture_size, max_angle=angle)
        report("After unwrapping", cut.vertices, cut.faces)
        device = cut.faces.device
        voxels = attr_volume.to(device, torch.float32), as_indices(coords).to(device), grid.box[0], grid.voxel_size
        texels = surface.bake(
            cut.vertices, cut.faces, cut.uvs, source, surface.voxel_paint(*voxels), texture_size
        ).values
        report("After baking", cut.vertices, cut.faces)
    material = _material(texels.mul_(255).round_().clamp_(0, 255).byte(), attr_layout, not remesh)
    return _as_trimesh(cut.vertices, cut.faces, cut.uvs, shading_normals(*light)[cut.sources], material)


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
