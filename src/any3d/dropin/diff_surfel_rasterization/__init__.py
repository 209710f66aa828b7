"""The rasterizer of 2D Gaussian splatting, served by `any3d.splat`."""

from typing import NamedTuple

import torch
from torch import Tensor

from any3d.dropin.diff_gaussian_rasterization import read_inputs, view_of
from any3d.splat import inria

__all__ = ["GaussianRasterizationSettings", "GaussianRasterizer", "rasterize_gaussians"]


class GaussianRasterizationSettings(NamedTuple):
    image_height: int
    image_width: int
    tanfovx: float
    tanfovy: float
    bg: Tensor
    scale_modifier: float
    viewmatrix: Tensor
    projmatrix: Tensor
    sh_degree: int
    campos: Tensor
    prefiltered: bool
    debug: bool = False


class GaussianRasterizer(torch.nn.Module):
    def __init__(self, raster_settings: GaussianRasterizationSettings) -> None:
        super().__init__()
        self.raster_settings = raster_settings

    def markVisible(self, positions: Tensor) -> Tensor:
        return inria.in_front(positions, self.raster_settings.viewmatrix)

    def forward(
        self,
        means3D: Tensor,
        means2D: Tensor | None,
        opacities: Tensor,
        shs: Tensor | None = None,
        colors_precomp: Tensor | None = None,
        scales: Tensor | None = None,
        rotations: Tensor | None = None,
        cov3D_precomp: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        optional = shs, colors_precomp, opacities, scales, rotations, cov3D_precomp
        return rasterize_gaussians(means3D, means2D, *optional, self.raster_settings)


def rasterize_gaussians(
    means3D: Tensor,
    means2D: Tensor | None,
    sh: Tensor | None,
    colors_precomp: Tensor | None,
    opacities: Tensor,
    scales: Tensor | None,
    rotations: Tensor | None,
    cov3Ds_precomp: Tensor | None,
    raster_settings: GaussianRasterizationSettings,
) -> tuple[Tensor, Tensor, Tensor]:
    """The colour, the radii, and seven maps: depth, alpha, normal, median depth and distortion."""
    inputs = read_inputs(raster_settings.sh_degree, sh, colors_precomp, scales, rotations, cov3Ds_precomp)
    return inria.render_surfels(view_of(raster_settings), means3D, means2D, opacities, *inputs)
