"""The ops on clouds in plain PyTorch, over all pairs, as references in any precision."""

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.points.knn_points import MOST_WITHOUT_TREE, KnnPoints


def knn_points(queries: Tensor, points: Tensor, k: int = 1, *, norm: int = 2) -> tuple[Tensor, Tensor]:
    distances, nearest = (queries[:, :, None] - points[:, None]).abs().pow(norm).sum(-1).sort(dim=-1, stable=True)
    return distances[..., :k], nearest[..., :k]


@case(KnnPoints)
def _case() -> Sample:
    return Sample({"queries": torch.randn(2, 70, 3), "points": torch.randn(2, 45, 3), "k": 4}, knn_points)


@case(KnnPoints, "in a tree")
def _tree_case(device: torch.device) -> Sample:
    count = MOST_WITHOUT_TREE[device.type] + 45
    return Sample({"queries": torch.randn(2, 70, 3), "points": torch.randn(2, count, 3), "k": 4}, knn_points)
