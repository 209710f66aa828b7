"""Covariances from rotations and scales."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, op, output, trained
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def covariance(quats: Tensor, scales: Tensor) -> Tensor:
    """R diag(scales)^2 R^T as its upper triangle [..., 6], for quaternions (w, x, y, z) [..., 4] of any length."""
    return Covariance.call(quats, scales)


@op("covariance", quats=trained("*n 4"), scales=trained("*n 3"), returns={"covars": output("*n 6")})
class Covariance(Op):
    def plan(self) -> None:
        count = self.n.numel()
        self.ahead = _KERNELS.kernel("covariance_forward", self.device).bind(count, count=count)
        self.back = _KERNELS.kernel("covariance_backward", self.device).bind(count, count=count)

    def forward(self, quats: Tensor, scales: Tensor, covars: Tensor) -> None:
        self.ahead(quats, scales, covars)

    def backward(
        self, quats: Tensor, scales: Tensor, grad_covars: Tensor, grad_quats: Tensor, grad_scales: Tensor
    ) -> None:
        self.back(quats, scales, grad_covars, grad_quats, grad_scales)
