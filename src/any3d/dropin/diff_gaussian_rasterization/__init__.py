"""diff_gaussian_rasterization's interface in five flavours, served by `any3d.splat`.

| Flavour | Chosen by | Returns |
|---|---|---|
| original | nothing | colour, radii |
| Mip-Splatting | `kernel_size` in the settings | colour, radii |
| current | `antialiasing` in the settings, true or false | colour, radii, inverse depth |
| depth | ANY3D_DGR=depth | colour, radii, depth, alpha |
| SplaTAM | ANY3D_DGR=splatam, or no `debug` in the settings | colour, radii, median depth |
"""

import os
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from any3d.splat import inria

from ._adam import SparseGaussianAdam
from ._outputs import GuessedOutputs, Outputs

__all__ = ["GaussianRasterizationSettings", "GaussianRasterizer", "SparseGaussianAdam", "rasterize_gaussians"]


class _Unsaid(int):
    """False, in a form that shows that the program left it out."""

    def __repr__(self) -> str:
        return "False"


class GaussianRasterizationSettings(NamedTuple):
    """`prefiltered` and `debug` change no result in the original, and nothing here."""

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
    debug: bool = cast(bool, _Unsaid())
    antialiasing: bool | None = None
    kernel_size: float | None = None
    subpixel_offset: Tensor | None = None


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
        dc: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """`dc` [N, 1, 3] is the first coefficient, where `shs` has only the others."""
        optional = shs, colors_precomp, opacities, scales, rotations, cov3D_precomp
        return rasterize_gaussians(means3D, means2D, *optional, self.raster_settings, dc)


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
    dc: Tensor | None = None,
) -> tuple[Tensor, ...]:
    sh, further = (sh, None) if _given(dc) is None else (dc, _given(sh))
    settings, flavour = raster_settings, _flavour(raster_settings)
    inputs, view = (
        read_inputs(settings.sh_degree, sh, colors_precomp, scales, rotations, cov3Ds_precomp),
        view_of(settings),
    )
    if settings.kernel_size is not None:
        view = view._replace(blur=settings.kernel_size, compensation="MIP", offsets=settings.subpixel_offset)
    elif settings.antialiasing:
        view = view._replace(compensation="FLOORED")
    depth_power = {"depth": 1, "current": -1}.get(flavour, 0)
    is_splatam = flavour in ("splatam", "guessed")
    image, second, radii = inria.render(view, means3D, means2D, opacities, *inputs, depth_power, is_splatam, further)
    outputs: tuple[Tensor, ...] = (image[:3], radii, image[3:]) if depth_power else (image, radii)
    if flavour == "depth" or is_splatam:
        outputs += (second,)
    return outputs if torch.compiler.is_compiling() else (GuessedOutputs if flavour == "guessed" else Outputs)(outputs)


def read_inputs(
    degree: int, sh: Tensor | None, colors_precomp: Tensor | None, *shape: Tensor | None
) -> tuple[Tensor, int | None, Tensor | None, Tensor | None, Tensor | None]:
    """The colours, their degree, the scales, the rotations, and what is given in place of those two."""
    sh, colors_precomp, scales, rotations, covars = map(_given, (sh, colors_precomp, *shape))
    colors = colors_precomp if sh is None else sh
    if colors is None or (sh is not None and colors_precomp is not None):
        raise ValueError("GaussianRasterizer: give exactly one of shs and colors_precomp")
    if (scales is None) != (rotations is None) or (scales is None) == (covars is None):
        raise ValueError("GaussianRasterizer: give either scales and rotations, or cov3D_precomp")
    return colors, None if sh is None else degree, scales, rotations, covars


def view_of(settings: Any) -> inria.View:
    lens = settings.image_width, settings.image_height, settings.tanfovx, settings.tanfovy
    return inria.View(
        *lens, settings.viewmatrix, settings.projmatrix, settings.campos, settings.bg, settings.scale_modifier
    )


def _flavour(settings: GaussianRasterizationSettings) -> str:
    chosen = os.environ.get("ANY3D_DGR", "")
    if chosen not in ("", "depth", "splatam"):
        raise ValueError(f"ANY3D_DGR must be 'depth', 'splatam' or unset, got {chosen!r}")
    if settings.kernel_size is None and settings.subpixel_offset is not None:
        raise ValueError("GaussianRasterizationSettings: subpixel_offset belongs with kernel_size, which is missing")
    if settings.kernel_size is None:
        if settings.antialiasing is not None:
            return "current"
        return chosen or ("guessed" if isinstance(settings.debug, _Unsaid) else "original")
    if settings.antialiasing is not None:
        raise ValueError("GaussianRasterizationSettings: kernel_size and antialiasing belong to different forks")
    return "mip"


def _given(value: Tensor | None) -> Tensor | None:
    """The original's callers pass `torch.Tensor([])` for what is absent."""
    return None if value is None or value.shape == (0,) else value
