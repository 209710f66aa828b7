"""Projecting and blending in one call."""

from typing import Any

from torch import Tensor

from any3d.splat.blend import blend
from any3d.splat.project import project


def render(
    means: Tensor,
    quats: Tensor | None,
    scales: Tensor | None,
    opacities: Tensor | None,
    colors: Tensor | None,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    backgrounds: Tensor | None = None,
    depth: str | None = None,
    **projection: Any,
) -> tuple[Tensor, Tensor]:
    """`blend(project(...))`: the images and their alpha. Call the two yourself to reach the splats in between."""
    splats = project(means, quats, scales, opacities, colors, viewmats, Ks, width, height, **projection)
    return blend(splats, width, height, backgrounds=backgrounds, depth=depth)
