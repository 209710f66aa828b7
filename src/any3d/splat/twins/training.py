import math
from typing import Any

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.splat.adam import AdamStep
from any3d.splat.neighbours import NeighbourDistances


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


@case(AdamStep)
def _adam_case() -> Sample:
    shapes, visible = [(70, 3), (70,), (70, 15, 3)], torch.rand(70) > 0.3
    slots = [
        {f"{name}{n}": torch.rand(shape) for name in ("param", "grad", "mean", "square")}
        for n, shape in enumerate(shapes)
    ]

    def twin(**given: Any) -> tuple[Tensor, ...]:
        found: list[Tensor] = []
        for number, slot in enumerate(slots):
            rate, correction = given[f"rate{number}"] / (1 - 0.5**3), (1 - 0.75**3) ** 0.5
            rate *= math.exp(2 * given.get(f"log_decay{number}", 0)) * correction
            param, grad, mean, square = (given[name].reshape(70, -1) for name in slot)
            stepped = selective_adam(param, grad, mean, square, visible, rate, 0.5, 0.75, 1e-3 * correction)
            found += (each.view(shapes[number]) for each in stepped)
        return tuple(found)

    settings = {
        "rate0": 0.1,
        "rate1": 0.2,
        "rate2": 0.3,
        "log_decay1": -0.5,
        "visible": visible,
        "steps": torch.tensor(3.0),
    }
    return Sample(
        slots[0] | slots[1] | slots[2] | settings | {"forgets_mean": 0.5, "forgets_square": 0.25, "epsilon": 1e-3}, twin
    )
