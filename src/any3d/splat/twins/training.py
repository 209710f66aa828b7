import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.splat.neighbours import NeighbourDistances
from any3d.splat.training import SelectiveAdam


def neighbour_distances(points: Tensor) -> Tensor:
    return torch.cdist(points, points).square().topk(4, largest=False).values[:, 1:].mean(1)


def selective_adam(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    visibility: Tensor,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[Tensor, ...]:
    """The new parameter and moments."""
    mean, square = grad.lerp(exp_avg, beta1), grad.square().lerp(exp_avg_sq, beta2)
    stepped = param - rate * mean / (square.sqrt() + epsilon), mean, square
    return tuple(
        new.where(visibility[:, None], old) for new, old in zip(stepped, (param, exp_avg, exp_avg_sq), strict=True)
    )


@case(NeighbourDistances)
def _neighbours_case() -> Sample:
    return Sample({"points": torch.randn(300, 3)}, neighbour_distances)


@case(SelectiveAdam)
def _adam_case() -> Sample:
    tensors = {name: torch.rand(70, 3) for name in ("param", "grad", "exp_avg", "exp_avg_sq")}
    settings = {"visibility": torch.rand(70) > 0.5, "rate": 0.1, "beta1": 0.5, "beta2": 0.75, "epsilon": 1e-3}
    return Sample(tensors | settings, selective_adam)
