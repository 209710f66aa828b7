"""The points of one cloud that lie near each point of another."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import long_indices, op, output, trained
from any3d.op.arguments import integer
from any3d.points.knn_points import KnnPoints
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "ball_query"


def ball_query(
    queries: Tensor,
    points: Tensor,
    k: int,
    radius: float,
    *,
    query_counts: Tensor | None = None,
    point_counts: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The first `k` points, in the order of their cloud, that are nearer than `radius` to each query.

    The other arguments, and the squared distances and indices that it returns, are those of `knn_points`.
    """
    return BallQuery.call(queries, points, query_counts, point_counts, integer(_OP, "k", k), float(radius))


@op(
    _OP,
    queries=trained("clouds N dims"),
    points=trained("clouds M dims"),
    query_counts=long_indices("clouds").optional,
    point_counts=long_indices("clouds").optional,
    k=int,
    radius=float,
    prefers_tree=False,
    returns={"distances": output("clouds N k"), "nearest": output("clouds N k", torch.int64)},
)
class BallQuery(KnnPoints):
    norm = 2

    def plan(self) -> None:
        if not self.radius >= 0:
            raise ValueError(f"{_OP}: radius must be at least 0, got {self.radius}")
        self.bind(_KERNELS, radius=self.radius)
