"""Small helpers for programs that build on `Program` themselves. Of these, our own ops need only `planner`."""

import functools
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from any3d.runtime.devices import backends
from any3d.runtime.memory import zeros

_Plan = TypeVar("_Plan")


def zeros_like(like: Tensor, device: torch.device) -> Tensor:
    return zeros(*like.shape, dtype=like.dtype, device=device)


def clear(tensor: Tensor, size: int, device: torch.device) -> None:
    """Set the first `size` bytes of a contiguous tensor to zero."""
    tensor.view(-1).view(torch.uint8)[:size].zero_()


def planner(plan: Callable[..., _Plan]) -> Callable[..., _Plan]:
    """Caches a function that chooses kernels, for as long as each device keeps its back end."""
    cached = functools.lru_cache(maxsize=256)(plan)
    backends.dependants.add(cached)
    return cached
