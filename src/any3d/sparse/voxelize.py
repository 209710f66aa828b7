"""Grouping points by the cell that holds them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import untraced
from any3d.op.arguments import ALL_FLOATS, check_tensor, integer, shape_error, summing_dtype
from any3d.sparse.sites import read_grid

_OP = "voxelize"


class Voxels(NamedTuple):
    points: Tensor
    """[V, max_points, features]: the first points in each voxel, and then zeros."""
    cells: Tensor
    """[V, axes], with the axes in the order of the points'."""
    counts: Tensor
    """[V]: how many of `points` are real."""
    voxel_of_point: Tensor
    """[N], or -1 for a point outside the grid or in a voxel that was left out."""


@untraced
@torch.no_grad()
def voxelize(
    points: Tensor,
    origin: Sequence[float],
    voxel_size: Sequence[float],
    shape: Sequence[int],
    max_voxels: int,
    max_points: int,
) -> Voxels:
    """Voxels come in the order of their first points, and those past `max_voxels` are left out, on every device.

    Args:
        points: [N, features], whose first features are the position. One that is not finite is outside the grid.
        origin: The lowest corner of the grid.
    """
    shape, _ = read_grid(_OP, shape, 1)
    axes, max_voxels, max_points = (
        len(shape),
        integer(_OP, "max_voxels", max_voxels),
        integer(_OP, "max_points", max_points),
    )
    check_tensor(_OP, "points", points, None, ALL_FLOATS)
    if points.ndim != 2 or points.shape[1] < axes:
        raise shape_error(_OP, "points", f"[N, {axes} or more]", points)
    if len(origin) != axes or len(voxel_size) != axes or min(voxel_size) <= 0 or min(max_voxels, max_points) < 0:
        raise ValueError(
            f"{_OP}: origin and a positive voxel_size must have {axes} values each, and the limits not be negative; "
            f"got {list(origin)}, {list(voxel_size)}, {max_voxels} and {max_points}"
        )
    low, size, extent = (
        points.new_tensor(list(values), dtype=summing_dtype(points)) for values in (origin, voxel_size, shape)
    )
    places = ((points[:, :axes] - low) / size).floor()
    rows = ((places >= 0) & (places < extent)).all(1).nonzero()[:, 0]
    cells, keys = places[rows].long(), torch.zeros_like(rows)
    for axis, length in enumerate(shape):
        keys = keys * length + cells[:, axis]

    keys, order = keys.sort(stable=True)
    _, group, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    starts = counts.cumsum(0) - counts
    kept = order[starts].argsort()[:max_voxels]
    numbers = torch.full_like(counts, -1)
    numbers[kept] = torch.arange(len(kept), device=points.device)
    voxel, rank, rows = numbers[group], torch.arange(len(keys), device=points.device) - starts[group], rows[order]

    grouped, stored = points.new_zeros(len(kept), max_points, points.shape[1]), (voxel >= 0) & (rank < max_points)
    grouped[voxel[stored], rank[stored]] = points[rows[stored]]
    voxel_of_point = rows.new_full((len(points),), -1).index_put_((rows,), voxel)
    return Voxels(grouped, cells[order[starts[kept]]].int(), counts[kept].clamp_max(max_points).int(), voxel_of_point)
