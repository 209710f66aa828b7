"""The cube-map filters, with the original's weights, and the two transforms."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import light
from any3d.op.arguments import FLOATS, check_tensor


def texel_weights(size: int) -> Tensor:
    """What the original takes for solid angles. They sum to 8% too much, and programs' pictures depend on that."""
    half = size // 2
    if not half:
        return torch.ones(size, size)
    steps = (torch.arange(size, dtype=torch.float64, device="cpu") - half).abs()
    angles = ((steps + 1) / half).atan() - (steps / half).atan()
    return angles.outer(angles)


def _weights_for(op: str, cubemap: Tensor) -> Tensor | None:
    check_tensor(op, "cubemap", cubemap, None, FLOATS)
    return texel_weights(cubemap.shape[1]) if cubemap.ndim == 4 else None


def diffuse_cubemap(cubemap: Tensor, use_python: bool = False) -> Tensor:
    return light.diffuse_cubemap(cubemap, _weights_for("diffuse_cubemap", cubemap))


def specular_cubemap(cubemap: Tensor, roughness: float, cutoff: float = 0.99, use_python: bool = False) -> Tensor:
    return light.specular_cubemap(cubemap, roughness, cutoff, _weights_for("specular_cubemap", cubemap))


def xfm_points(points: Tensor, matrix: Tensor, use_python: bool = False) -> Tensor:
    """[batch, points, 4], from `points` [batch or 1, points, 3] and `matrix` [batch, 4, 4]."""
    return F.pad(points, (0, 1), value=1) @ matrix.mT


def xfm_vectors(vectors: Tensor, matrix: Tensor, use_python: bool = False) -> Tensor:
    return vectors @ matrix[..., :3, :3].mT
