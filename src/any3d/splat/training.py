"""The steps of training that work on each Gaussian by itself."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.arguments import shape_error, shaped
from any3d.autograd import untraced
from any3d.runtime import Program

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))


@untraced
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
    op = "selective_adam"
    for name, moment in (("exp_avg", mean), ("exp_avg_sq", square)):
        if moment.shape != param.shape:
            raise shape_error(op, name, str(list(param.shape)), moment)
    if visible is not None and visible.shape != param.shape[:1]:
        raise shape_error(op, "visibility", str(list(param.shape[:1])), visible)
    grad, count = shaped(op, "the gradient", grad, param.device, param.shape), param.numel()
    changed = [value.detach().contiguous() for value in (param, mean, square)]
    mask = None if visible is None else visible.bool().contiguous()
    settings = float(rate), beta1, beta2, epsilon, param.shape[1:].numel(), count
    _PROGRAM.kernel(op, param.device).launch(count, changed[0], grad, *changed[1:], mask, *settings)
    for value, result in zip((param, mean, square), changed, strict=True):
        value.detach().copy_(result)  # free if it was contiguous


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
