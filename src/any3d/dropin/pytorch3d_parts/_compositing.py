"""Features [channels, points] mixed at each pixel, from `alphas` and `idx` [batch, layers, height, width]."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from any3d.dropin.gradients import pull_back


def _front_to_back(alphas: Tensor) -> Tensor:
    return alphas * F.pad((1 - alphas).cumprod(1), (0, 0, 0, 0, 1, -1), value=1)


def _normalised(alphas: Tensor) -> Tensor:
    return alphas / alphas.sum(1, keepdim=True).clamp(min=1e-4)


class Compositor:
    def __init__(self, weigh: Callable[[Tensor], Tensor]) -> None:
        self._weigh = weigh

    def forward(self, features: Tensor, alphas: Tensor, idx: Tensor) -> Tensor:
        """A bag for each pixel sums its layers without a tensor of all of them."""
        weights, rows = (each.movedim(1, 3).flatten(0, 2) for each in (self._weigh(alphas.where(idx >= 0, 0)), idx + 1))
        mixed = F.embedding_bag(
            rows, F.pad(features.T, (0, 0, 1, 0)), mode="sum", per_sample_weights=weights.contiguous()
        )
        return mixed.view(len(idx), *idx.shape[2:], len(features)).movedim(3, 1).contiguous()

    def backward(self, grad: Tensor, features: Tensor, alphas: Tensor, idx: Tensor) -> tuple[Tensor, ...]:
        return pull_back(lambda features, alphas: self.forward(features, alphas, idx), [features, alphas], grad)


ALPHA, NORMALISED, PLAIN = Compositor(_front_to_back), Compositor(_normalised), Compositor(lambda alphas: alphas)
