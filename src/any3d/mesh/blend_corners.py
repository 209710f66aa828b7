"""Attributes at the pixels of `rasterize_unsnapped`."""

import torch
from torch import Tensor

from any3d.mesh.interpolate import interpolate
from any3d.op.arguments import check_limit

_EXACT_IDS = 2**24


def blend_corners(values: Tensor, tri: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    """[height, width, channels], from `values` [vertices, channels] and one image's results. The background is zero."""
    check_limit("interpolate", "the number of triangles", len(tri), _EXACT_IDS)
    rast = torch.cat([weights, ids[..., None]], 2)  # `interpolate` derives the third weight, and reads no depth
    return interpolate(values.float(), rast[None], tri)[0][0]
