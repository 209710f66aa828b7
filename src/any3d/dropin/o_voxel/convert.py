"""Between meshes and the flexible dual grid."""

from typing import Any

import torch
from torch import Tensor

from any3d import surface
from any3d.dropin.cumesh.bvh import on_best_device
from any3d.op.arguments import shape_error
from any3d.surface.dual_grid_quads import split_quads

from ._grid import read_grid

__all__ = ["flexible_dual_grid_to_mesh", "mesh_to_flexible_dual_grid", "tiled_flexible_dual_grid_to_mesh"]


def mesh_to_flexible_dual_grid(
    vertices: Tensor,
    faces: Tensor,
    voxel_size: Any = None,
    grid_size: Any = None,
    aabb: Any = None,
    face_weight: float = 1.0,
    boundary_weight: float = 1.0,
    regularization_weight: float = 0.1,
    timing: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """It runs on the GPU if there is one. The results are on the CPU, with the vertices measured from `aabb[0]`."""
    vertices, faces = on_best_device(vertices, faces)
    box, sides, shape = read_grid("mesh_to_flexible_dual_grid", aabb, voxel_size, grid_size, vertices)
    sides = sides.to(vertices.device)
    coords, offsets, crossed = surface.mesh_to_dual_grid(
        vertices - box[0].to(vertices.device),
        faces,
        shape,
        sides,
        face_weight=face_weight > 0,  # the original takes it only as a switch
        boundary_weight=max(boundary_weight, 0),
        regularization=max(regularization_weight, 0),
    )
    return coords.cpu(), ((coords + offsets) * sides).cpu(), crossed.cpu()


def flexible_dual_grid_to_mesh(
    coords: Tensor,
    dual_vertices: Tensor,
    intersected_flag: Tensor,
    split_weight: Tensor | None,
    aabb: Any,
    voxel_size: Any = None,
    grid_size: Any = None,
    train: bool = False,
) -> tuple[Tensor, Tensor]:
    op = "flexible_dual_grid_to_mesh"
    box, sides, _ = read_grid(op, aabb, voxel_size, grid_size)
    quads = surface.dual_grid_quads(coords, intersected_flag)
    if dual_vertices.shape != coords.shape:
        raise shape_error(op, "dual_vertices", str(list(coords.shape)), dual_vertices)
    low, sides = torch.stack([box[0], sides]).to(coords.device)
    vertices = (coords.float() + dual_vertices) * sides + low
    if split_weight is None:
        if train:
            raise ValueError(f"{op}: training needs split_weight, got None")
        # The original means to choose the flatter cut, but always ends with this one.
        return vertices, split_quads(quads, quads.new_ones(1, dtype=torch.bool))
    if split_weight.numel() != len(coords):
        raise shape_error(op, "split_weight", f"[{len(coords)}, 1]", split_weight)
    weights = split_weight.reshape(-1)[quads]
    first, second = weights[:, 0] * weights[:, 2], weights[:, 1] * weights[:, 3]
    if not train:
        return vertices, split_quads(quads, first > second)
    middles = (vertices[quads[:, :2]] + vertices[quads[:, 2:]]) / 2
    centres = (first[:, None] * middles[:, 0] + second[:, None] * middles[:, 1]) / (first + second)[:, None]
    hubs = torch.arange(len(vertices), len(vertices) + len(quads), device=quads.device)[:, None].expand(-1, 4)
    return torch.cat([vertices, centres]), torch.stack([quads, quads.roll(-1, 1), hubs], 2).view(-1, 3)


def tiled_flexible_dual_grid_to_mesh(
    coords: Tensor,
    dual_vertices: Tensor,
    intersected_flag: Tensor,
    split_weight: Tensor | None,
    aabb: Any,
    grid_size: Any,
    tile_size: int = 128,
    overlap: int = 1,
    train: bool = False,
    verbose: bool = False,
) -> tuple[Tensor, Tensor]:
    """The fork works in tiles to save memory. The whole grid takes us less than its features did, so we need none."""
    return flexible_dual_grid_to_mesh(
        coords, dual_vertices, intersected_flag, split_weight, aabb, None, grid_size, train
    )
