"""The nearest points of one cloud to each point of another."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, long_indices, op, output, trained
from any3d.op.arguments import INT32_MAX, check_limit, choose, integer, shape_error
from any3d.primitives.point_tree import build_point_tree, tree_sizes
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "knn_points"
# What a tree costs, in pairs that could be tried in that time: to start, and for each point. Then the number of queries
# that the device tries as quickly as one.
_TREE_COSTS = {"cpu": (2e6, 1000, 1), "cuda": (3.3e9, 4000, 2**17)}
_LEAST_FOR_A_TREE = 256  # in a smaller cloud, a search of the tree is no quicker than trying all points


def knn_points(
    queries: Tensor,
    points: Tensor,
    k: int = 1,
    *,
    query_counts: Tensor | None = None,
    point_counts: Tensor | None = None,
    norm: int = 2,
) -> tuple[Tensor, Tensor]:
    """The exact nearest points of each query's cloud. Of equal distances, the earlier point comes first.

    Large clouds of up to three dimensions are searched through a tree. In the others, every pair is tried.

    Args:
        queries: [clouds, queries, dims].
        points: [clouds, points, dims].
        k: How many neighbours are wanted.
        query_counts: [clouds], how many queries are not padding.
        point_counts: [clouds], how many points are not padding.
        norm: 2 for squared distances, or 1 for sums of absolute differences.

    Returns:
        The distances and the indices, both [clouds, queries, k] and nearest first. Where there is no neighbour they
        are 0 and -1. Gradients reach both clouds, and can be differentiated again.
    """
    k, norm = integer(_OP, "k", k), choose(_OP, "norm", norm, {1: 1, 2: 2})
    return KnnPoints.call(queries, points, query_counts, point_counts, k, norm)


@op(
    _OP,
    queries=trained("clouds N dims"),
    points=trained("clouds M dims"),
    query_counts=long_indices("clouds").optional,
    point_counts=long_indices("clouds").optional,
    k=1,
    norm=2,
    prefers_tree=False,  # even for clouds so small that trying every pair is quicker
    returns={"distances": output("clouds N k"), "nearest": output("clouds N k", torch.int64)},
)
class KnnPoints(Op):
    backward_is_differentiable = True

    def measure(self) -> None:
        if self.dims == 0:
            raise shape_error(self.name, "queries", "[clouds, queries, dims], with dims > 0", self.shapes["queries"])
        if self.k < 1:
            raise ValueError(f"{self.name}: k must be at least 1, got {self.k}")
        check_limit(self.name, "k", self.k, INT32_MAX)

    def plan(self) -> None:
        self.bind(_KERNELS)

    def bind(self, kernels: Program, **more: float) -> None:
        count, defines = self.clouds * self.N, {"DIMS": self.dims, "NORM": self.norm}
        sizes = {"k": self.k, "queries_per_cloud": self.N, "count": count, **more}
        to_start, per_point, at_once = _TREE_COSTS[self.device.type]
        is_quicker = self.M > _LEAST_FOR_A_TREE and max(count, at_once) * self.M > to_start + per_point * self.M
        self.uses_tree = self.dims <= 3 and count * self.M > 0 and (is_quicker or self.prefers_tree)
        if self.uses_tree:
            leaves, leaf_size = tree_sizes(self.M)
            kernel = kernels.kernel(f"{self.name}_in_tree", self.device, **defines)
            self.search = kernel.bind(count, **sizes, leaves=leaves, leaf_size=leaf_size)
        else:
            self.search = kernels.kernel(self.name, self.device, **defines).bind(
                count, **sizes, points_per_cloud=self.M
            )

    def forward(
        self,
        queries: Tensor,
        points: Tensor,
        query_counts: Tensor | None,
        point_counts: Tensor | None,
        distances: Tensor,
        nearest: Tensor,
    ) -> None:
        if self.uses_tree:
            self.search(queries, query_counts, *build_point_tree(points.detach(), point_counts), distances, nearest)
        else:
            self.search(queries, points, query_counts, point_counts, distances, nearest)

    def backward(self, queries: Tensor, points: Tensor, nearest: Tensor, grad_distances: Tensor) -> dict[str, Tensor]:
        grad_queries, grad_points = torch.zeros_like(queries), torch.zeros_like(points)
        for rank in range(min(self.k, self.M)):  # one at a time, to need no more memory than the clouds
            index = nearest[..., rank, None].expand_as(queries)
            gap = torch.where(index >= 0, queries - points.gather(1, index.clamp_min(0)), 0)
            pull = torch.where(index >= 0, grad_distances[..., rank, None], 0) * (
                2 * gap if self.norm == 2 else gap.sign()
            )
            grad_queries += pull
            grad_points.scatter_add_(1, index.clamp_min(0), -pull)
        return {"queries": grad_queries, "points": grad_points}
