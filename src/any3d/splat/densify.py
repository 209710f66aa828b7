"""The statistic by which trainers of surfels choose those to split. It is no derivative, but arrives as a gradient."""

from typing import Any

import torch
from torch import Tensor

from any3d.op import untraced
from any3d.op.arguments import shape_error


@untraced
def reporting_to(sink: Tensor | None, matrices: Tensor, scale: tuple[float, float] = (1.0, 1.0)) -> Tensor:
    """`matrices` [..., 9 or more], which give `sink` [..., 2 or more] the gradient of their shift, times the depth."""
    if sink is None or not sink.requires_grad:
        return matrices
    if sink.shape[:-1].numel() != matrices.shape[:-1].numel() or sink.shape[-1] < 2:
        raise shape_error("surfels", "the tensor for the statistic", f"[{matrices.shape[:-1].numel()}, 2 or 3]", sink)
    return _Reporting.apply(matrices, sink, scale)


class _Reporting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, sink: Tensor, scale: tuple[float, float]) -> Tensor:
        ctx.save_for_backward(matrices)
        ctx.shape, ctx.scale = sink.shape, scale
        return matrices.view_as(matrices)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        sunk, depths = grad.new_zeros(ctx.shape), ctx.saved_tensors[0][..., 8]
        for axis, scale in enumerate(ctx.scale):
            sunk[..., axis] = (grad[..., 2 + 3 * axis] * depths * scale).view(ctx.shape[:-1])
        return grad, sunk, None
