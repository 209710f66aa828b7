"""The light ops in plain PyTorch, over all pairs, as references in any precision."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.light.sg_inner_product import Lobes, SgInnerProduct
from any3d.op.cases import Sample, case


def sg_inner_product(lobes: Lobes, lights: Lobes) -> Tensor:
    r = ((lobes.direction * lobes.sharpness[:, None])[:, None] + lights.direction * lights.sharpness[:, None]).norm(
        dim=2
    )
    overlap = 2 * math.pi * (r - lobes.sharpness[:, None] - lights.sharpness).exp() * -(-2 * r).expm1() / r
    return lobes.amplitude * (overlap @ lights.amplitude)


def random_lobes(count: int) -> Lobes:
    return Lobes(torch.rand(count, 3), F.normalize(torch.randn(count, 3)), torch.rand(count) * 4)


@case(SgInnerProduct)
def _case() -> Sample:
    def packed(lobes: Lobes) -> Tensor:
        sharpness = lobes.sharpness[:, None]
        return torch.cat([lobes.amplitude, sharpness, lobes.direction * sharpness, 0 * sharpness], 1)

    def unpacked(rows: Tensor) -> Lobes:
        return Lobes(rows[:, :3], rows[:, 4:7] / rows[:, 3:4], rows[:, 3])

    arguments = {"lobes": packed(random_lobes(140)), "lights": packed(random_lobes(9))}
    return Sample(arguments, lambda lobes, lights: sg_inner_product(unpacked(lobes), unpacked(lights)))
