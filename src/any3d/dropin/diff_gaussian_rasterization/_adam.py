"""The optimiser of the accelerated branch."""

from typing import Any

import torch
from torch import Tensor

from any3d.splat.training import selective_adam


class SparseGaussianAdam(torch.optim.Adam):
    """Adam without bias correction, on the visible rows alone."""

    def __init__(self, params: Any, lr: float, eps: float) -> None:
        super().__init__(params, lr=lr, eps=eps)

    @torch.no_grad()
    def step(self, visibility: Tensor, N: int) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for param in (each for each in group["params"] if each.grad is not None):
                if not (state := self.state[param]):
                    state.update(
                        step=torch.tensor(0.0), exp_avg=torch.zeros_like(param), exp_avg_sq=torch.zeros_like(param)
                    )
                moments = state["exp_avg"], state["exp_avg_sq"]
                selective_adam(
                    param, param.grad, *moments, visibility.reshape(N), group["lr"], 0.9, 0.999, group["eps"]
                )
