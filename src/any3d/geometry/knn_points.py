"""The nearest points of one cloud to each point of another."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, choose, floats, integer, long_indices, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "knn_points"


@untraced
def knn_points(
    queries: Tensor,
    points: Tensor,
    k: int = 1,
    *,
    query_counts: Tensor | None = None,
    point_counts: Tensor | None = None,
    norm: int = 2,
) -> tuple[Tensor, Tensor]:
    """Compare every query with every point of its cloud. Of equal distances, the earlier point comes first.

    Args:
        queries: [clouds, queries, dims].
        points: [clouds, points, dims].
        k: How many neighbours are wanted.
        query_counts: [clouds], how many queries are not padding.
        point_counts: [clouds], how many points are not padding.
        norm: 2 for squared distances, or 1 for sums of absolute differences.

    Returns:
        The distances and the indices, both [clouds, queries, k] and nearest first. Where there is no neighbour they
        are 0 and -1. Gradients reach both clouds.
    """
    queries = floats(_OP, "queries", queries)
    device, points = queries.device, floats(_OP, "points", points, queries.device)
    if queries.ndim != 3 or queries.shape[2] == 0:
        raise shape_error(_OP, "queries", "[clouds, queries, dims], with dims > 0", queries)
    clouds, _, dims = queries.shape
    if points.ndim != 3 or points.shape[::2] != (clouds, dims):
        raise shape_error(_OP, "points", f"[{clouds}, points, {dims}] to go with queries", points)
    if integer(_OP, "k", k) < 1:
        raise ValueError(f"{_OP}: k must be at least 1, got {k}")
    check_limit(_OP, "k", k, INT32_MAX)
    counts = []
    for name, value in (("query_counts", query_counts), ("point_counts", point_counts)):
        if value is not None and (value := long_indices(_OP, name, value, device)).shape != (clouds,):
            raise shape_error(_OP, name, f"[{clouds}]", value)
        counts.append(value)
    return _KnnPoints.call(queries, points, counts, k, choose(_OP, "norm", norm, {1: 1, 2: 2}))


def knn_points_backward(
    queries: Tensor, points: Tensor, nearest: Tensor, norm: int, grad: Tensor
) -> tuple[Tensor, Tensor]:
    grad_queries, grad_points = torch.zeros_like(queries), torch.zeros_like(points)
    for rank in range(min(nearest.shape[2], points.shape[1])):  # one at a time, to need no more memory than the clouds
        index = nearest[..., rank, None].expand_as(queries)
        gap = queries - points.gather(1, index.clamp_min(0))
        pull = torch.where(index >= 0, grad[..., rank, None] * (2 * gap if norm == 2 else gap.sign()), 0)
        grad_queries += pull
        grad_points.scatter_add_(1, index.clamp_min(0), -pull)
    return grad_queries, grad_points


class _KnnPoints(KernelFunction):
    @staticmethod
    def compute(
        queries: Tensor, points: Tensor, counts: list[Tensor | None], k: int, norm: int
    ) -> tuple[Tensor, Tensor]:
        device, (clouds, per_cloud, dims) = queries.device, queries.shape
        outputs = (
            empty(clouds, per_cloud, k, device=device),
            empty(clouds, per_cloud, k, device=device, dtype=torch.int64),
        )
        sizes = k, per_cloud, points.shape[1], clouds * per_cloud
        _PROGRAM.kernel(_OP, device, DIMS=dims, NORM=norm).launch(sizes[-1], queries, points, *counts, *outputs, *sizes)
        return outputs

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, points: Tensor, counts: list[Tensor | None], k: int, norm: int
    ) -> tuple[Tensor, Tensor]:
        distances, nearest = _KnnPoints.compute(queries, points, counts, k, norm)
        ctx.mark_non_differentiable(nearest)
        ctx.save_for_backward(queries, points, nearest)
        ctx.norm = norm
        return distances, nearest

    @staticmethod
    def gradients(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        queries, points, nearest = ctx.saved_tensors
        return *knn_points_backward(queries, points, nearest, ctx.norm, grad), None, None, None
