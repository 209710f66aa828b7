"""Spherical-Gaussian lights, after Wang et al., "All-Frequency Rendering of Dynamic, Spatially-Varying Reflectance"."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.geometry import Lobes, sg_inner_product

from .._holder import Holder

# The one lobe that best fits a clamped cosine.
_COSINE_AMPLITUDE, _COSINE_SHARPNESS = 1.17, 2.133


class SgLightingParameters(Holder):
    """Lights as [N, 3] amplitudes, [N, 3] directions and [N] sharpnesses. One value serves for all."""

    def __init__(self, amplitude: Any = 3.0, direction: Any = (1.0, 0.0, 0.0), sharpness: Any = 5.0) -> None:
        device = next((value.device for value in (direction, amplitude, sharpness) if isinstance(value, Tensor)), None)
        amplitude, direction, sharpness = (_floats(value, device) for value in (amplitude, direction, sharpness))
        amplitude = amplitude.reshape(-1, 3) if amplitude.numel() > 1 else amplitude
        try:
            columns = torch.broadcast_tensors(amplitude, direction.reshape(-1, 3), sharpness.reshape(-1, 1))
        except RuntimeError:
            shapes = ", ".join(str(list(value.shape)) for value in (amplitude, direction, sharpness))
            raise ValueError(
                f"SgLightingParameters: the shapes must fit [N, 3], [N, 3] and [N], got {shapes}"
            ) from None
        self.amplitude, self.direction = columns[0].contiguous(), F.normalize(columns[1])
        self.sharpness = columns[2][:, 0].contiguous()

    @staticmethod
    def from_sun(
        direction: Tensor, strength: Any = 3.0, angle: Any = math.pi / 4, color: Any = None
    ) -> "SgLightingParameters":
        """Lights that have fallen to 0.5 at half of `angle` from their direction."""
        strength, angle, color = (
            _floats(v, direction.device) for v in (strength, angle, 1 if color is None else color)
        )
        amplitude = color * strength.reshape(-1, 1).expand(-1, 3)
        return SgLightingParameters(amplitude, direction, (2 * strength).log() / (1 - (angle / 2).cos()))


def _floats(value: Any, device: torch.device | None) -> Tensor:
    return torch.as_tensor(value, device=device).float()


def sg_direction_from_azimuth_elevation(azimuth: Any, elevation: Any) -> Tensor:
    """[N, 3], with y up and azimuth 0 along z."""
    a, e = torch.broadcast_tensors(
        *(v if isinstance(v, Tensor) else torch.tensor([float(v)]) for v in (azimuth, elevation))
    )
    return torch.stack([a.sin() * e.cos(), e.sin(), a.cos() * e.cos()], -1)


def sg_irradiance_inner_product(amplitude: Tensor, direction: Tensor, sharpness: Tensor, normal: Tensor) -> Tensor:
    cosines = Lobes(
        torch.full_like(normal, _COSINE_AMPLITUDE), normal, torch.full_like(normal[:, 0], _COSINE_SHARPNESS)
    )
    return sg_inner_product(cosines, Lobes(amplitude, direction, sharpness)).clamp_min(0)


def sg_diffuse_inner_product(
    amplitude: Tensor, direction: Tensor, sharpness: Tensor, normal: Tensor, albedo: Tensor
) -> Tensor:
    """The light that [N, 3] Lambertian points give back."""
    return sg_irradiance_inner_product(amplitude, direction, sharpness, normal) * albedo / math.pi


def sg_warp_specular_term(
    amplitude: Tensor,
    direction: Tensor,
    sharpness: Tensor,
    normal: Tensor,
    roughness: Tensor,
    view: Tensor,
    spec_albedo: Tensor,
) -> Tensor:
    """Cook and Torrance's model, with the facets' distribution as one lobe around the mirror direction."""
    spread, facing = roughness.square()[:, None], _dot(normal, view)
    mirror = 2 * facing * normal - view
    lobes = Lobes((1 / (math.pi * spread)).expand(-1, 3), mirror, (0.5 / (spread * facing.clamp_min(1e-4)))[:, 0])
    light = sg_inner_product(lobes, Lobes(amplitude, direction, sharpness))

    def visibility(cosine: Tensor) -> Tensor:
        return 1 / (cosine + torch.lerp(cosine.square(), torch.ones_like(cosine), spread).sqrt())

    incoming, outgoing = _dot(normal, mirror).clamp(0, 1), facing.clamp(0, 1)
    grazing = (1 - _dot(mirror, F.normalize(mirror + view)).clamp(0, 1)) ** 5
    fresnel = spec_albedo + (1 - spec_albedo) * grazing
    return (light * fresnel * (visibility(incoming) * visibility(outgoing) * incoming)).clamp_min(0)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)
