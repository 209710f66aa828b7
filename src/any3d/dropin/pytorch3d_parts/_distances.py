"""Squared distances between points and faces or edges, for meshes and clouds that lie end to end."""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor

from any3d import surface
from any3d.dropin.gradients import pull_back

_WHOLE, _SIDES = [0, 1, 2], [[0, 1, 1], [1, 2, 2], [2, 0, 0]]


def _pieces(shapes: Tensor, least_area: float) -> tuple[Tensor, Tensor]:
    """[shapes, 3, 3]: the corners of three faces that make up each shape, and a mask of those that are needed.

    pytorch3d counts only the outline of a face with less than `least_area`.
    """
    sides = shapes[:, 1:] - shapes[:, :1]
    is_small = torch.linalg.cross(sides[:, 0], sides[:, -1]).norm(dim=1) < 2 * least_area
    whole, outline = (
        torch.tensor(each, device=shapes.device).clamp(max=shapes.shape[1] - 1) for each in (_WHOLE, _SIDES)
    )
    is_small &= shapes.shape[1] == 3
    return outline.where(is_small[:, None, None], whole), is_small[:, None] | (whole == 0)


def _squares(points: Tensor, shapes: Tensor, least_area: float) -> Tensor:
    """Between each point and the shape in its row. The foot of the point is a constant, as it is a minimum."""
    rows = torch.arange(len(shapes), device=shapes.device)[:, None, None]
    a, b, c = shapes[rows, _pieces(shapes, least_area)[0]].unbind(2)
    with torch.no_grad():
        weights = _feet(points[:, None].double() - a, (b - a).double(), (c - a).double()).to(points.dtype)
    return (points[:, None] - a - (b - a) * weights[..., :1] - (c - a) * weights[..., 1:]).square().sum(2).min(1).values


def _feet(p: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """The weights of `b` and `c` for the point of the triangle (0, b, c) that is nearest to `p`."""

    def share(edge: Tensor, to: Tensor) -> Tensor:
        return ((edge * to).sum(-1) / (edge * edge).sum(-1)).nan_to_num(0).clamp(0, 1)

    normal, last = torch.linalg.cross(b, c), share(c - b, p - b)
    u, v = ((torch.linalg.cross(*two) * normal).sum(-1) / normal.square().sum(-1) for two in ((p, c), (b, p)))
    is_inside = (u >= 0) & (v >= 0) & (u + v <= 1)
    pairs = (
        (u.where(is_inside, 0), v.where(is_inside, 0)),
        (share(b, p), 0 * last),
        (0 * last, share(c, p)),
        (1 - last, last),
    )
    tried = torch.stack([torch.stack(pair, -1) for pair in pairs])
    best = (p - b * tried[..., :1] - c * tried[..., 1:]).square().sum(-1).argmin(0)
    return tried.take_along_dim(best[None, ..., None], 0)[0]


def _forward(
    from_points: bool,
    points: Tensor,
    point_starts: Tensor,
    shapes: Tensor,
    shape_starts: Tensor,
    most: int,
    least_area: float = 0,
) -> tuple[Tensor, Tensor]:
    """The distance and the index of the nearest, for each point or each shape. Both are 0 where there is none."""
    found = torch.full((len(points if from_points else shapes),), -1, device=points.device)
    bounds = ([*starts.tolist(), len(items)] for starts, items in ((point_starts, points), (shape_starts, shapes)))
    for (first_point, first_shape), (end_point, end_shape) in itertools.pairwise(zip(*bounds, strict=True)):
        cloud, own = points[first_point:end_point].float(), shapes[first_shape:end_shape].float()
        if not (len(cloud) and len(own)):
            continue
        corners, is_needed = _pieces(own, least_area)
        owners = is_needed.nonzero()[:, 0]
        mesh = own.flatten(0, 1), corners[is_needed] + own.shape[1] * owners[:, None]
        if from_points:
            found[first_point:end_point] = (
                first_shape + owners[surface.closest_point(surface.build_bvh(*mesh), cloud).faces]
            )
        else:
            distances, nearest, _ = surface.closest_to_faces(*mesh, cloud)
            best = distances.new_full(is_needed.shape, torch.inf).masked_scatter(is_needed, distances).argmin(1)
            found[first_shape:end_shape] = first_point + nearest[
                is_needed.sum(1).cumsum(0) - is_needed.sum(1) + best
            ].clamp(min=0)
    return _paired(from_points, points, shapes, found.clamp(min=0), least_area).where(found >= 0, 0), found.clamp(min=0)


def _paired(from_points: bool, points: Tensor, shapes: Tensor, found: Tensor, least_area: float) -> Tensor:
    if not (len(points) and len(shapes)):
        return (points.sum() + shapes.sum()) * found.new_zeros(len(found))
    return _squares(points, shapes[found], least_area) if from_points else _squares(points[found], shapes, least_area)


def _backward(
    from_points: bool, points: Tensor, shapes: Tensor, found: Tensor, grad: Tensor, least_area: float = 0
) -> Any:
    return pull_back(
        lambda points, shapes: _paired(from_points, points, shapes, found, least_area), [points, shapes], grad
    )


from_points_forward, from_points_backward = functools.partial(_forward, True), functools.partial(_backward, True)
from_shapes_forward, from_shapes_backward = functools.partial(_forward, False), functools.partial(_backward, False)
