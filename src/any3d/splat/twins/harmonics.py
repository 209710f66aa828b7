import math

import numpy as np
import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.splat.harmonics import Harmonics


def harmonics(degree: int, directions: Tensor, coefficients: Tensor) -> Tensor:
    """From the definition: derivatives of Legendre polynomials in z, times powers of x + iy."""
    x, y, z = torch.nn.functional.normalize(directions, dim=-1).unbind(-1)
    powers = [(torch.ones_like(x), torch.zeros_like(x))]
    for _ in range(degree):
        real, imaginary = powers[-1]
        powers.append((real * x - imaginary * y, real * y + imaginary * x))

    bases = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            m = abs(order)
            norm = (
                (2 * band + 1) / (4 * math.pi) * math.factorial(band - m) / math.factorial(band + m) * (2 if m else 1)
            )
            polynomial = np.polynomial.Legendre.basis(band).deriv(m).convert(kind=np.polynomial.Polynomial).coef
            along_z = sum(float(factor) * z**power for power, factor in enumerate(polynomial))
            bases.append((-1) ** m * math.sqrt(norm) * along_z * powers[m][order < 0])
    return (torch.stack(bases, -1)[..., None] * coefficients[..., : len(bases), :]).sum(-2)


@case(Harmonics)
def _case() -> Sample:
    return Sample({"directions": torch.randn(70, 3), "coefficients": torch.randn(70, 25, 3), "degree": 4}, harmonics)
