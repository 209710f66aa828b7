"""Reporting the sum of each pixel's absolute gradient, by which trainers choose the Gaussians to split."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d.op import untraced


@untraced
def with_absgrad(report: Callable[[Tensor], None], means2d: Tensor, *others: Any) -> tuple[Any, ...]:
    """The input `absolute` of `Blend`, and then the given tensors, which must be used in their place.

    Autograd adds up what the passes over the channels give `absolute`, anew in each backward pass. The other tensors go
    through the same node so that it runs whichever gradients are asked for.
    """
    tensors = [means2d, *others]
    places = [place for place, value in enumerate(tensors) if isinstance(value, Tensor) and value.requires_grad]
    if not places or not torch.is_grad_enabled():
        return None, *tensors
    absolute, *passed = _Reporting.apply(report, means2d.shape, *(tensors[place] for place in places))
    for place, value in zip(places, passed, strict=True):
        tensors[place] = value
    return absolute, *tensors


class _Reporting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, report: Callable[[Tensor], None], shape: torch.Size, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.report = report
        return tensors[0].new_empty(shape, dtype=torch.float32), *(value.view_as(value) for value in tensors)

    @staticmethod
    def backward(ctx: Any, absolute: Tensor, *grads: Tensor) -> tuple[Tensor | None, ...]:
        ctx.report(absolute.detach())
        return None, None, *grads
