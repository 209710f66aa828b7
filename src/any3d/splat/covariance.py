"""Covariances from rotations and scales."""

from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.arguments import floats, shape_error, shaped
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "covariance"


@untraced
def covariance(quats: Tensor, scales: Tensor) -> Tensor:
    """R diag(scales)^2 R^T as its upper triangle [..., 6], for quaternions (w, x, y, z) [..., 4] of any length."""
    quats = floats(_OP, "quats", quats)
    if quats.shape[-1:] != (4,):
        raise shape_error(_OP, "quats", "[..., 4]", quats)
    return _Covariance.call(quats, shaped(_OP, "scales", scales, quats.device, (*quats.shape[:-1], 3)))


class _Covariance(KernelFunction):
    @staticmethod
    def compute(quats: Tensor, scales: Tensor) -> Tensor:
        device, count = quats.device, quats.numel() // 4
        covars = empty(*quats.shape[:-1], 6, device=device)
        _PROGRAM.kernel("covariance_forward", device).launch(count, quats, scales, covars, count)
        return covars

    @staticmethod
    def forward(ctx: Any, quats: Tensor, scales: Tensor) -> Tensor:
        ctx.save_for_backward(quats, scales)
        return _Covariance.compute(quats, scales)

    @staticmethod
    def gradients(ctx: Any, grad_covars: Tensor) -> tuple[Tensor | None, ...]:
        quats, scales = ctx.saved_tensors
        device, count = quats.device, quats.numel() // 4
        grads = empty(*quats.shape, device=device), empty(*scales.shape, device=device)
        _PROGRAM.kernel("covariance_backward", device).launch(count, quats, scales, grad_covars, *grads, count)
        return grads
