"""The ops on clouds in plain PyTorch, over all pairs, as references in any precision."""

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.points.ball_query import BallQuery
from any3d.points.farthest_points import FarthestPoints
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


def farthest_points(points: Tensor, counts: Tensor, starts: Tensor, first: Tensor) -> Tensor:
    chosen = []
    for count, start, end, row in zip(
        counts.tolist(), starts[:-1].tolist(), starts[1:].tolist(), first.tolist(), strict=True
    ):
        cloud = points[start:end]
        distances = cloud.new_full((len(cloud),), torch.inf)
        for _ in range(count):
            chosen.append(start + row)
            distances = distances.minimum((cloud - cloud[row]).square().sum(1))
            distances[row] = -1
            row = int(distances.argmax())
    return torch.tensor(chosen, dtype=torch.int64)


@case(FarthestPoints, tolerance=0.0)
def _farthest_case() -> Sample:
    """Whole coordinates give ties, and leave no rounding to decide them."""
    clouds = {"counts": [4, 0, 0, 6], "starts": [0, 4, 4, 10, 610], "first": [2, 0, 0, 555]}
    points = torch.randint(9, (610, 3)).float()
    return Sample({"points": points} | {name: torch.tensor(each) for name, each in clouds.items()}, farthest_points)


def ball_query(queries: Tensor, points: Tensor, k: int, radius: float) -> tuple[Tensor, Tensor]:
    squares = (queries[:, :, None] - points[:, None]).square().sum(3)
    is_outside, order = (squares >= radius**2).byte().sort(stable=True)
    return squares.gather(2, order)[..., :k] * (1 - is_outside[..., :k]), order.where(is_outside == 0, -1)[..., :k]


def _ball_sample(prefers_tree: bool) -> Sample:
    """No point of a whole-numbered grid is within rounding of the ball's border."""
    clouds = {name: torch.randint(9, (2, count, 3)).float() for name, count in (("queries", 35), ("points", 70))}
    return Sample(clouds | {"k": 4, "radius": 2.5, "prefers_tree": prefers_tree}, ball_query)


case(BallQuery)(lambda: _ball_sample(False))
case(BallQuery, "in a tree")(lambda: _ball_sample(True))
