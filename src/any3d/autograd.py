"""What the operations' autograd functions share."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from any3d.runtime import aligned


def needs_grad(*tensors: Tensor | None) -> bool:
    """If not, an op skips `Function.apply`, which costs as much as a launch."""
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def kernel_backward(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Hand `backward` gradients that a kernel can read, and make a second derivative an error instead of a zero."""
    guarded = once_differentiable(backward)

    @functools.wraps(backward)
    def wrapper(ctx: Any, *grads: Tensor | None) -> Any:
        chosen = guarded if torch.is_grad_enabled() else backward
        return chosen(ctx, *[None if grad is None else aligned(grad) for grad in grads])

    return wrapper
