"""o-voxel's many ways of giving a grid."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import shape_error


class Grid(NamedTuple):
    """Its tensors are on the CPU."""

    box: Tensor
    """[2, 3]: the low and the high corner."""
    voxel_size: Tensor
    shape: list[int]


def _floats(value: Any) -> Tensor:
    return torch.as_tensor(value).detach().to("cpu", torch.float32)


def read_grid(op: str, aabb: Any, voxel_size: Any, grid_size: Any, vertices: Tensor | None = None) -> Grid:
    """Without `aabb`, the grid is laid round `vertices`, with the room that is left over shared by both sides."""
    if voxel_size is None and grid_size is None:
        raise ValueError(f"{op}: either voxel_size or grid_size must be given, got neither")
    sides, counts = (_floats(math.nan if value is None else value).expand(3) for value in (voxel_size, grid_size))
    if aabb is None and vertices is not None:
        real = vertices[vertices.isfinite().all(1)]
        low, high = map(_floats, real.aminmax(dim=0)) if len(real) else (torch.zeros(3), torch.ones(3))
        extent = high - low
        spare = extent / (counts - 1) if grid_size is not None else (extent / sides).ceil() * sides - extent
        aabb = torch.stack([low - spare / 2, high + spare / 2])
    if (box := _floats(aabb)).shape != (2, 3):
        raise shape_error(op, "aabb", "[2, 3]", box)
    sides = (box[1] - box[0]) / counts if voxel_size is None else sides
    counts = (box[1] - box[0]) / sides if grid_size is None else counts
    if not (sides.isfinite() & counts.isfinite() & (sides > 0)).all():
        raise ValueError(f"{op}: the grid must have a size along each axis, got the box {box.tolist()}")
    return Grid(box, sides, counts.round().long().tolist())
