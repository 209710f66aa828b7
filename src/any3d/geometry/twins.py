"""The geometry ops in plain PyTorch, over all pairs, as references in any precision."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.geometry.rasterize_fragments import Fragments
from any3d.geometry.sg_inner_product import Lobes

_TINY = 1e-8


def rasterize_fragments(
    corners: Tensor,
    resolution: tuple[int, int],
    *,
    faces_per_pixel: int = 1,
    blur_radius: float = 0.0,
    perspective_correct: bool = False,
    clip_weights: bool = False,
    cull_backfaces: bool = False,
) -> Fragments:
    """One image, of at least `faces_per_pixel` faces."""
    y, x = ((extent - 1 - 2 * torch.arange(extent).to(corners)) / min(resolution) for extent in resolution)
    pixels = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None, :, :, None, None]
    xy, z = corners[..., :2], corners[..., 2]
    starts, ends = xy.roll(-1, 1), xy.roll(-2, 1)  # the side that faces each corner

    area = _cross(xy - starts, ends - starts)[:, :1]
    weights = _cross(pixels - starts, ends - starts) / (area + _TINY)
    if perspective_correct:
        weights = weights * z.roll(1, 1) * z.roll(2, 1)
        weights = weights / weights.sum(-1, keepdim=True).clamp_min(_TINY)
    inside = (weights > 0).all(-1)
    if clip_weights:
        weights = F.normalize(weights.relu(), p=1, dim=-1, eps=1e-5)
    depths = (weights * z).sum(-1)
    along = (((pixels - starts) * (ends - starts)).sum(-1) / (ends - starts).square().sum(-1)).clamp(0, 1)
    distances = (starts + along[..., None] * (ends - starts) - pixels).square().sum(-1).amin(-1)

    drawn = ((area if cull_backfaces else area.abs())[:, 0] > _TINY) & (z.amin(1) >= _TINY)
    exists = drawn & (depths >= 0) & (inside | (distances < blur_radius))
    order = depths.where(exists, math.inf).argsort(dim=-1, stable=True)[..., :faces_per_pixel]
    kept = exists.gather(-1, order)
    return Fragments(
        order.where(kept, -1),
        depths.gather(-1, order).where(kept, -1),
        weights.take_along_dim(order[..., None], -2).where(kept[..., None], -1),
        distances.where(~inside, -distances).gather(-1, order).where(kept, -1),
    )


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def alpha_blend(distances: Tensor, face_ids: Tensor, sigma: float) -> Tensor:
    return 1 - (1 - torch.sigmoid(-distances / sigma) * (face_ids >= 0)).prod(-1)


def interpolate_faces(attributes: Tensor, face_ids: Tensor, weights: Tensor) -> Tensor:
    return (attributes[face_ids] * weights[..., None]).sum(-2) * (face_ids >= 0)[..., None]


def knn_points(queries: Tensor, points: Tensor, k: int = 1, *, norm: int = 2) -> tuple[Tensor, Tensor]:
    distances, nearest = (queries[:, :, None] - points[:, None]).abs().pow(norm).sum(-1).sort(dim=-1, stable=True)
    return distances[..., :k], nearest[..., :k]


def sg_inner_product(lobes: Lobes, lights: Lobes) -> Tensor:
    r = ((lobes.direction * lobes.sharpness[:, None])[:, None] + lights.direction * lights.sharpness[:, None]).norm(
        dim=2
    )
    overlap = 2 * math.pi * (r - lobes.sharpness[:, None] - lights.sharpness).exp() * -(-2 * r).expm1() / r
    return lobes.amplitude * (overlap @ lights.amplitude)
