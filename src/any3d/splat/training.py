"""The steps of training that work on each Gaussian by itself."""

import torch
from torch import Tensor

from any3d.splat.adam import Stepped, adam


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
    adam([Stepped(param, grad, mean.detach(), square.detach(), rate)], mask, None, beta1, beta2, epsilon)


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
