"""The steps of training that work on each Gaussian by itself."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Input, Op, floats, op
from any3d.op.arguments import shape_error
from any3d.runtime import Program, aligned

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def selective_adam(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    visible: Tensor | None,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    """One step of Adam without bias correction, in place, on the rows that `visible` marks."""
    mask = None if visible is None else visible.bool().contiguous()
    moments = mean.detach(), square.detach()
    SelectiveAdam.call(param.detach(), grad, *moments, mask, float(rate), float(beta1), float(beta2), float(epsilon))


_UPDATED = Input("*shape", (torch.float32,), is_raw=True, is_written=True)


@op(
    "selective_adam",
    param=_UPDATED,
    grad=floats("*shape"),
    exp_avg=_UPDATED,
    exp_avg_sq=_UPDATED,
    visibility=Input("*rows", (torch.bool,)).optional,
    rate=float,
    beta1=float,
    beta2=float,
    epsilon=float,
    returns={},
)
class SelectiveAdam(Op):
    def measure(self) -> None:
        if "visibility" in self.shapes and self.rows != self.shape[:1]:
            raise shape_error(self.name, "visibility", str(list(self.shape[:1])), self.rows)

    def plan(self) -> None:
        count, decay = self.shape.numel(), {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        kernel = _KERNELS.kernel(self.name, self.device)
        self.step = kernel.bind(count, **decay, per_row=self.shape[1:].numel(), count=count)

    def forward(
        self, param: Tensor, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, visibility: Tensor | None, rate: float
    ) -> None:
        changed = [aligned(value) for value in (param, exp_avg, exp_avg_sq)]
        self.step(changed[0], grad, *changed[1:], visibility, rate)
        for value, result in zip((param, exp_avg, exp_avg_sq), changed, strict=True):
            value.copy_(result)  # free if it was contiguous


def relocate(opacities: Tensor, scales: Tensor, copies: Tensor, binomials: Tensor) -> tuple[Tensor, Tensor]:
    """The opacity and scales with which `copies` coincident Gaussians look like one.

    This is equation 9 of "3D Gaussian Splatting as Markov Chain Monte Carlo" (Kheradmand et al., 2024). Its sum
    alternates over terms as large as `binomials[n, k]` = C(n, k), so it is done in float64.
    """
    opacity, k = opacities.double(), torch.arange(len(binomials), dtype=torch.float64, device=opacities.device)
    thinner = 1 - (1 - opacity) ** (1 / copies.double())
    factors = binomials.double().tril().cumsum(0) * (-1) ** k / (k + 1).sqrt()
    area = (factors[copies.long() - 1] * thinner[:, None] ** (k + 1)).sum(1)
    growth = torch.where(area > 0, opacity / area, 1)
    return thinner.to(opacities.dtype), (growth[:, None] * scales).to(scales.dtype)
