"""Shading by an environment map, with Karis's split sum ("Real Shading in Unreal Engine 4", 2013)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.light.filter_cubemap import diffuse_cubemap, specular_cubemap
from any3d.light.split_sum import split_sum
from any3d.mesh import texture
from any3d.op.arguments import FLOATS, check_tensor, shape_error

COARSEST_SIZE = 16
LEAST_ROUGHNESS, MIDDLE_ROUGHNESS = 0.08, 0.5
"""The roughness rises evenly between these over all the levels but the last, where it is 1."""

_TABLE_SIZE = 256
_DIELECTRIC = 0.04


class Environment(NamedTuple):
    """A cube map, filtered by `prefilter`. Its methods take pictures, [batch, height, width, channels].

    Gradients reach the cube map and every argument. A direction of zero gives no light.
    """

    diffuse: Tensor
    """[6, size, size, 3]: the light for each normal."""
    specular: list[Tensor]
    """The light for each mirror direction. Each level has half the size of the one before, and is rougher."""

    def shade(self, normals: Tensor, to_eye: Tensor, colour: Tensor, roughness: Tensor, metallic: Tensor) -> Tensor:
        """The linear colour of glTF's metallic-roughness material. Both directions are of unit length."""
        glossy = self.glossy(mirrored(normals, to_eye), roughness)
        return reflected(self.matte(normals), glossy, normals, to_eye, colour, roughness, metallic)

    def matte(self, normals: Tensor) -> Tensor:
        """The light that a white matte surface reflects."""
        return texture(self.diffuse[None], normals, boundary_mode="cube")

    def glossy(self, directions: Tensor, roughness: Tensor) -> Tensor:
        """The mean light round the mirror `directions`."""
        first, *others = (level[None] for level in self.specular)
        return texture(first, directions, None, self.level_of(roughness)[..., 0], others, boundary_mode="cube")

    def level_of(self, roughness: Tensor) -> Tensor:
        """The place in `specular` that has this roughness."""
        smooth = (roughness.clamp(LEAST_ROUGHNESS, MIDDLE_ROUGHNESS) - LEAST_ROUGHNESS) / (
            MIDDLE_ROUGHNESS - LEAST_ROUGHNESS
        )
        rough = (roughness.clamp(MIDDLE_ROUGHNESS, 1) - MIDDLE_ROUGHNESS) / (1 - MIDDLE_ROUGHNESS)
        return smooth * (len(self.specular) - 2) + rough


def prefilter(
    cubemap: Tensor, cutoff: float = 0.99, solid_angles: Callable[[int], Tensor] | None = None
) -> Environment:
    """Filters a cube map for shading.

    Args:
        cubemap: [6, size, size, 3], with the faces of `mesh.texture`. Its size is a power of two, and at least 64.
        cutoff: As for `specular_cubemap`.
        solid_angles: Gives the weights of the texels for a size, in place of their true solid angles.
    """
    check_tensor("prefilter", "cubemap", cubemap, None, FLOATS)
    size = cubemap.shape[1] if cubemap.ndim == 4 else 0
    if cubemap.shape != (6, size, size, 3) or size < 4 * COARSEST_SIZE or size & (size - 1):
        raise shape_error("prefilter", "cubemap", "[6, size, size, 3], with a power of two from 64 on", cubemap)
    levels = [cubemap.float()]
    while levels[-1].shape[1] > COARSEST_SIZE:
        levels.append(F.avg_pool2d(levels[-1].permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1))
    step = (MIDDLE_ROUGHNESS - LEAST_ROUGHNESS) / (len(levels) - 2)
    roughness = [*(LEAST_ROUGHNESS + step * i for i in range(len(levels) - 1)), 1.0]
    weights = [solid_angles(level.shape[1]) if solid_angles else None for level in levels]
    specular = [specular_cubemap(levels[i], roughness[i], cutoff, weights[i]) for i in range(len(levels))]
    return Environment(diffuse_cubemap(levels[-1], weights[-1]), specular)


def mirrored(normals: Tensor, to_eye: Tensor) -> Tensor:
    return 2 * (normals * to_eye).sum(-1, keepdim=True) * normals - to_eye


def reflected(
    matte: Tensor, glossy: Tensor, normals: Tensor, to_eye: Tensor, colour: Tensor, roughness: Tensor, metallic: Tensor
) -> Tensor:
    """What a material makes of the light of `Environment.matte` and `Environment.glossy`."""
    cosines = (normals * to_eye).sum(-1, keepdim=True)
    terms = texture(_table(matte.device), torch.cat([cosines, roughness], -1), boundary_mode="clamp")
    specular_colour = _DIELECTRIC * (1 - metallic) + colour * metallic
    return matte * colour * (1 - metallic) + glossy * (specular_colour * terms[..., :1] + terms[..., 1:])


@functools.cache
@torch.inference_mode(False)  # a table made under that mode could not be saved for a later backward pass
def _table(device: torch.device) -> Tensor:
    centres = (torch.arange(_TABLE_SIZE, dtype=torch.float32, device=device) + 0.5) / _TABLE_SIZE
    return split_sum(*torch.meshgrid(centres, centres, indexing="xy"))[None]
