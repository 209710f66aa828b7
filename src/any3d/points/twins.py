"""The ops on clouds in plain PyTorch, over all pairs, as references in any precision."""

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.points.knn_points import KnnPoints


def knn_points(queries: Tensor, points: Tensor, k: int = 1, *, norm: int = 2) -> tuple[Tensor, Tensor]:
    distances, nearest = (queries[:, :, None] - points[:, None]).abs().pow(norm).sum(-1).sort(dim=-1, stable=True)
    return distances[..., :k], nearest[..., :k]


@case(KnnPoints)
def _case() -> Sample:
    return Sample({"queries": torch.randn(2, 70, 3), "points": torch.randn(2, 45, 3), "k": 4}, knn_points)


@case(KnnPoints, "in a tree")
def _tree_case() -> Sample:
    clouds = {"queries": torch.randn(2, 70, 3), "points": torch.randn(2, 301, 3)}
    return Sample({**clouds, "k": 4, "prefers_tree": True}, knn_points)
