"""Blurring a cube map into the light that a diffuse or a glossy surface reflects."""

import functools
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from any3d.op import Op, op, output, trained
from any3d.op.arguments import FLOATS, check_limit, check_tensor, shape_error
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "filter_cubemap"
_LARGEST_SIZE = 2**14
_LEAST_ROUGHNESS = 1e-3
# The cone's edge is sharp, and whole rings of texels can lie just inside it. Fewer steps would move it past them.
_CONE_STEPS = 1_000_000


def diffuse_cubemap(cubemap: Tensor, solid_angles: Tensor | None = None) -> Tensor:
    """What a white matte surface reflects, for a normal through each texel: the sum of light * cosine * angle / pi.

    Args:
        cubemap: [6, size, size, 3], with the faces of `mesh.texture`. It gets a gradient. Time grows as size^4.
        solid_angles: [size, size], the weight of each texel. By default its true solid angle.
    """
    weighted = _weighted("diffuse_cubemap", cubemap, solid_angles)
    return FilterCubemap.call(weighted, 1.0, math.pi / 2)[..., :3] / math.pi


def specular_cubemap(
    cubemap: Tensor, roughness: float, cutoff: float = 0.99, solid_angles: Tensor | None = None
) -> Tensor:
    """The mean light over GGX's lobe round each texel's direction, as seen along the normal (Karis, 2013).

    Args:
        cubemap: [6, size, size, 3], with the faces of `mesh.texture`. It gets a gradient.
        roughness: From 0 to 1. GGX's alpha is its square.
        cutoff: The lobe is cut off at the angle within which this share of GGX's profile lies.
        solid_angles: [size, size], the weight of each texel. By default its true solid angle.
    """
    for name, value in ("roughness", roughness), ("cutoff", cutoff):
        if not 0 <= value <= 1:
            raise ValueError(f"specular_cubemap: {name} must be from 0 to 1, got {value}")
    roughness = max(float(roughness), _LEAST_ROUGHNESS)
    sums = specular_sums(cubemap, roughness, _cone_angle(roughness, float(cutoff)), solid_angles)
    return sums[..., :3] / sums[..., 3:]


def specular_sums(cubemap: Tensor, roughness: float, angle: float, solid_angles: Tensor | None) -> Tensor:
    """[6, size, size, 4]: the weighted sum of the light within `angle`, and then the sum of the weights."""
    weighted = _weighted("specular_cubemap", cubemap, solid_angles)
    return FilterCubemap.call(weighted, max(float(roughness), _LEAST_ROUGHNESS), angle)


def _weighted(name: str, cubemap: Tensor, solid_angles: Tensor | None) -> Tensor:
    """Each texel times its weight, with the weight itself as a fourth channel."""
    check_tensor(name, "cubemap", cubemap, None, FLOATS)
    if cubemap.ndim != 4 or cubemap.shape != (6, cubemap.shape[1], cubemap.shape[1], 3):
        raise shape_error(name, "cubemap", "[6, size, size, 3]", cubemap)
    weights = _solid_angles(cubemap.shape[1]) if solid_angles is None else solid_angles
    if weights.shape != cubemap.shape[1:3]:
        raise shape_error(name, "solid_angles", str(list(cubemap.shape[1:3])), weights)
    return torch.nn.functional.pad(cubemap.float(), (0, 1), value=1) * weights.float().to(cubemap.device)[..., None]


def _solid_angles(size: int) -> Tensor:
    x = torch.linspace(-1, 1, size + 1, dtype=torch.float64, device="cpu")
    from_centre = torch.atan2(x * x[:, None], (x.square() + x[:, None].square() + 1).sqrt())
    return from_centre.diff(dim=0).diff(dim=1)


@functools.lru_cache(maxsize=64)
def _cone_angle(roughness: float, cutoff: float) -> float:
    angles = np.linspace(0, math.pi / 2, _CONE_STEPS)
    profile = np.cumsum(roughness**4 / (math.pi * (np.cos(angles) ** 2 * (roughness**4 - 1) + 1) ** 2))
    return float(angles[np.searchsorted(profile, cutoff * profile[-1])])


@op(_OP, cubemap=trained("6 size size 4"), roughness=float, angle=float, returns={"out": output("6 size size 4")})
class FilterCubemap(Op):
    """The sum over the texels within `angle`, each times the cosine and GGX's lobe, scaled to a peak of 1."""

    backward_is_differentiable = True

    def measure(self) -> None:
        check_limit(_OP, "the size of a face", self.size, _LARGEST_SIZE)
        if not (0 <= self.angle <= math.pi / 2 and _LEAST_ROUGHNESS <= self.roughness <= 1):
            raise ValueError(
                f"{_OP}: the angle must be from 0 to pi / 2, and the roughness from {_LEAST_ROUGHNESS} to 1, "
                f"got {self.angle} and {self.roughness}"
            )

    def plan(self) -> None:
        angle = max(self.angle, 1e-5)  # so that rounding never puts a texel outside its own cone
        cone = {"sine": math.sin(angle), "chord2": 4 * math.sin(angle / 2) ** 2}
        kernel = _KERNELS.kernel(_OP, self.device)
        self.filter = kernel.bind(6 * self.size**2, size=self.size, alpha2=self.roughness**4, **cone)

    def forward(self, cubemap: Tensor, out: Tensor) -> None:
        self.filter(cubemap, out)

    def backward(self, grad_out: Tensor) -> dict[str, Tensor]:
        return {"cubemap": FilterCubemap.call(grad_out, self.roughness, self.angle)}
