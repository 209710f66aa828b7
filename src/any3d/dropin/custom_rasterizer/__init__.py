"""Hunyuan3D's rasterizer, over `any3d.mesh`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from any3d.dropin.custom_rasterizer_kernel import rasterize_image
from any3d.mesh.blend_corners import blend_corners

__all__ = ["interpolate", "rasterize"]


def rasterize(
    pos: Tensor, tri: Tensor, resolution: Sequence[int], clamp_depth: Any = None, use_depth_prior: int = 0
) -> tuple[Tensor, Tensor]:
    """Only the first item of `pos` is drawn."""
    ids, weights = rasterize_image(pos[0], tri, clamp_depth, resolution[1], resolution[0], 1e-6, use_depth_prior)
    return ids, weights


def interpolate(col: Tensor, findices: Tensor, barycentric: Tensor, tri: Tensor) -> Tensor:
    return blend_corners(col[0], tri, findices, barycentric)[None]
