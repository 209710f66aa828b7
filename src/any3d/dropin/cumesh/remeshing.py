"""Narrow-band remeshing. All but the first function, and its `remove_inner_faces`, are those of visualbruno's fork."""

from typing import Any

import torch
from torch import Tensor

from any3d import surface

from .bvh import cuBVH


def remesh_narrow_band_dc(
    vertices: Tensor,
    faces: Tensor,
    center: Any,
    scale: float,
    resolution: int,
    band: float = 1,
    project_back: float = 0,
    verbose: bool = False,
    bvh: cuBVH | None = None,
    remove_inner_faces: bool = False,
) -> tuple[Tensor, Tensor]:
    tree = surface.build_bvh(vertices.float(), faces) if bvh is None else bvh.tree.to(vertices.device)
    shell = surface.remesh(tree, resolution, band=band, centre=center, size=scale)
    if remove_inner_faces:  # before projecting, which brings the two sides too near to tell apart
        middles = shell.vertices[shell.faces].mean(1)
        depths = surface.signed_distance(tree, middles, "rays").distances
        shell = surface.keep_faces(*shell, depths >= -0.1 * band * scale / resolution)
    if project_back > 0:
        return shell.vertices.lerp(surface.snap(tree, shell.vertices), project_back), shell.faces
    return shell.vertices, shell.faces


def remesh_narrow_band_dc_quad(
    vertices: Tensor,
    faces: Tensor,
    center: Any,
    scale: float,
    resolution: int,
    band: float = 1,
    project_back: float = 0,
    verbose: bool = False,
    bvh: cuBVH | None = None,
    remove_inner_faces: bool = True,
) -> tuple[Tensor, Tensor]:
    """It gives triangles, and ignores `project_back`, as the fork does."""
    return remesh_narrow_band_dc(vertices, faces, center, scale, resolution, band, 0, verbose, bvh, remove_inner_faces)


def reconstruct_mesh_dc_quad(
    vertices: Tensor,
    faces: Tensor,
    resolution: int = 256,
    band: float = 1,
    verbose: bool = False,
    bvh: cuBVH | None = None,
    remove_inner_faces: bool = False,
) -> tuple[Tensor, Tensor]:
    if not len(faces):
        return vertices.new_empty(0, 3), faces.new_empty(0, 3, dtype=torch.int32)
    low, high = vertices[vertices.isfinite().all(1)].aminmax(dim=0)
    grid = (low + high) / 2, 1.1 * float((high - low).max()), resolution, max(band, 0.5)
    return remesh_narrow_band_dc(vertices, faces, *grid, 0, verbose, bvh, remove_inner_faces)


def reconstruct_mesh_dc(
    vertices: Tensor,
    faces: Tensor,
    resolution: int = 256,
    band: float = 1,
    verbose: bool = False,
    bvh: cuBVH | None = None,
) -> tuple[Tensor, Tensor]:
    return reconstruct_mesh_dc_quad(vertices, faces, resolution, band, verbose, bvh, True)
