"""Image-based lighting."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.light import environment

from . import renderutils


class EnvironmentLight(torch.nn.Module):
    LIGHT_MIN_RES = environment.COARSEST_SIZE
    MIN_ROUGHNESS, MAX_ROUGHNESS = environment.LEAST_ROUGHNESS, environment.MIDDLE_ROUGHNESS

    def __init__(self, base: Tensor) -> None:
        super().__init__()
        self.mtx: Tensor | None = None
        self.base = torch.nn.Parameter(base.detach().clone())

    def xfm(self, mtx: Tensor | None) -> None:
        """Turns the directions in which the map is read, by [batch or 1, 4, 4]."""
        self.mtx = mtx

    def clone(self) -> "EnvironmentLight":
        return EnvironmentLight(self.base)

    def clamp_(self, min: float | None = None, max: float | None = None) -> None:
        self.base.detach().clamp_(min, max)

    def regularizer(self) -> Tensor:
        """How far the light is from grey."""
        return (self.base - self.base.mean(-1, keepdim=True)).abs().mean()

    def build_mips(self, cutoff: float = 0.99) -> None:
        self.diffuse, self.specular = environment.prefilter(self.base, cutoff, renderutils.texel_weights)

    def get_mip(self, roughness: Tensor) -> Tensor:
        return self._filtered().level_of(roughness)

    def shade(
        self, gb_pos: Tensor, gb_normal: Tensor, kd: Tensor, ks: Tensor, view_pos: Tensor, specular: bool = True
    ) -> Tensor:
        filtered, (occlusion, roughness, metallic) = self._filtered(), ks[..., :3].split(1, -1)
        matte = filtered.matte(self._turned(gb_normal))
        if not specular:
            return matte * kd * (1 - occlusion)
        to_eye = F.normalize(view_pos - gb_pos, dim=-1, eps=1e-10)
        glossy = filtered.glossy(self._turned(environment.mirrored(gb_normal, to_eye)), roughness)
        glossy = glossy.lerp(matte, roughness.float())  # this branch does so, and NVIDIA's nvdiffrec does not
        return environment.reflected(matte, glossy, gb_normal, to_eye, kd, roughness, metallic) * (1 - occlusion)

    def _filtered(self) -> environment.Environment:
        if not hasattr(self, "specular"):
            raise RuntimeError("EnvironmentLight: call build_mips() first, and again after each change of the map")
        return environment.Environment(self.diffuse, self.specular)

    def _turned(self, directions: Tensor) -> Tensor:
        if self.mtx is None:
            return directions
        matrix = torch.as_tensor(self.mtx, dtype=directions.dtype, device=directions.device)
        return renderutils.xfm_vectors(directions.flatten(1, 2), matrix).view(directions.shape)


def create_trainable_env_rnd(base_res: int, scale: float = 0.5, bias: float = 0.25) -> EnvironmentLight:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return EnvironmentLight(torch.rand(6, base_res, base_res, 3, device=device) * scale + bias)
