"""The light ops in plain PyTorch, over all pairs, as references in any precision."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.light.filter_cubemap import FilterCubemap
from any3d.light.sg_inner_product import Lobes, SgInnerProduct
from any3d.light.split_sum import SplitSum
from any3d.op.cases import Sample, case


def sg_inner_product(lobes: Lobes, lights: Lobes) -> Tensor:
    r = ((lobes.direction * lobes.sharpness[:, None])[:, None] + lights.direction * lights.sharpness[:, None]).norm(
        dim=2
    )
    overlap = 2 * math.pi * (r - lobes.sharpness[:, None] - lights.sharpness).exp() * -(-2 * r).expm1() / r
    return lobes.amplitude * (overlap @ lights.amplitude)


def cube_directions(size: int) -> Tensor:
    """[6, size, size, 3]: the unit direction through each texel's centre."""
    centres = (2 * torch.arange(size, dtype=torch.float64) + 1) / size - 1
    s, t = torch.meshgrid(centres, centres, indexing="xy")
    one = torch.ones_like(s)
    faces = (one, -t, -s), (-one, -t, s), (s, one, t), (s, -one, -t), (s, -t, one), (-s, -t, -one)
    return F.normalize(torch.stack([torch.stack(face, -1) for face in faces]), dim=-1)


def _ggx(cosine2: Tensor, alpha2: Tensor | float) -> Tensor:
    return alpha2 / (math.pi * (cosine2 * (alpha2 - 1) + 1) ** 2)


def filter_cubemap(cubemap: Tensor, roughness: float, angle: float) -> Tensor:
    directions = cube_directions(cubemap.shape[1]).view(-1, 3)
    cosines = directions @ directions.T
    weights = cosines * _ggx((1 + cosines) / 2, roughness**4) * math.pi * roughness**4 * (cosines >= math.cos(angle))
    return (weights.to(cubemap) @ cubemap.flatten(0, 2)).view_as(cubemap)


def split_sum(cosines: Tensor, roughness: Tensor, steps: int = 200) -> Tensor:
    """The midpoint rule over the directions of the light. A roughness below 0.3 needs more steps."""
    middles = (torch.arange(steps, dtype=torch.float64) + 0.5) / steps
    polar, around = torch.meshgrid(middles * math.pi / 2, middles * math.pi, indexing="ij")
    eye, alpha2, light = cosines[..., None, None], roughness[..., None, None] ** 4, polar.cos()
    facing = ((1 + (1 - eye**2).sqrt() * polar.sin() * around.cos() + eye * light) / 2).sqrt()
    masking = sum(a * (alpha2 + (1 - alpha2) * b**2).sqrt() for a, b in ((light, eye), (eye, light)))
    reflected = _ggx(((eye + light) / (2 * facing)) ** 2, alpha2) / (2 * masking) * light * polar.sin() * math.pi**2
    fresnel = (1 - facing) ** 5
    return torch.stack([(reflected * share).mean((-2, -1)) for share in (1 - fresnel, fresnel)], -1)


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


@case(FilterCubemap)
def _filter_case() -> Sample:
    return Sample({"cubemap": torch.rand(6, 5, 5, 4), "roughness": 0.6, "angle": 0.7}, filter_cubemap)


@case(SplitSum, tolerance=3e-3)
def _split_sum_case() -> Sample:
    """The tolerance is that of the two quadratures."""
    return Sample({"cosines": 0.1 + 0.9 * torch.rand(12), "roughness": 0.4 + 0.6 * torch.rand(12)}, split_sum)
