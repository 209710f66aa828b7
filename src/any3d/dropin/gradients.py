"""Backward functions, for an original whose own autograd nodes ask for them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def pull_back(function: Callable[..., Any], inputs: Sequence[Tensor], grads: Any) -> tuple[Tensor, ...]:
    """The gradient of each of `inputs`, given those of the results. It runs `function` once more."""
    with torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in inputs]
        return torch.autograd.grad(function(*leaves), leaves, grads, materialize_grads=True)
