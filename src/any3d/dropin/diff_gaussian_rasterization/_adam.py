"""The optimiser of the accelerated branch."""

from typing import Any

import torch
from torch import Tensor

from any3d.splat.adam import Stepped, adam, moments_of


class SparseGaussianAdam(torch.optim.Adam):
    """Adam without bias correction, on the visible rows alone."""

    def __init__(self, params: Any, lr: float, eps: float) -> None:
        super().__init__(params, lr=lr, eps=eps)

    @torch.no_grad()
    def step(self, visibility: Tensor, N: int) -> None:  # type: ignore[override]
        batches: dict[float, list[Stepped]] = {}
        for group in self.param_groups:
            for param in (each for each in group["params"] if each.grad is not None):
                self.state[param].setdefault("step", torch.tensor(0.0))
                stepped = Stepped(param, param.grad, *moments_of(self, param), group["lr"])
                batches.setdefault(group["eps"], []).append(stepped)
        for epsilon, batch in batches.items():
            adam(batch, visibility.reshape(N).bool(), None, 0.9, 0.999, epsilon)
