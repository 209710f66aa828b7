"""The soft rasterizer's ops in plain PyTorch, over all pairs, as references in any precision."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.soft.alpha_blend import AlphaBlend
from any3d.soft.interpolate_faces import InterpolateFaces
from any3d.soft.rasterize_fragments import Fragments, RasterizeFragments
from any3d.soft.rasterize_points import RasterizePoints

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


def random_faces(count: int, size: float = 0.4) -> Tensor:
    """Corners for `rasterize_fragments`: roughly equilateral, of both windings, at depths near 3."""
    angles = torch.rand(count, 1) * 7 + torch.tensor([0, 2.1, 4.2]) * torch.randn(count, 1).sign()
    outlines = (
        size
        * torch.stack([angles.cos(), angles.sin(), torch.randn(count, 3)], -1)
        * (0.7 + torch.rand(count, 3, 1) / 2)
    )
    return outlines + torch.rand(count, 1, 3) * 2 + torch.tensor([-1, -1, 2])


_BLURRED = {"faces_per_pixel": 3, "blur_radius": 0.01, "perspective_correct": True, "clip_weights": True}


def _fragments(corners: Tensor) -> Fragments:
    return rasterize_fragments(corners, (12, 18), **_BLURRED)  # type: ignore[arg-type]


@case(RasterizeFragments)
def _fragments_case() -> Sample:
    return Sample({"corners": random_faces(24), "height": 12, "width": 18, **_BLURRED}, _fragments)


@case(InterpolateFaces)
def _interpolate_case() -> Sample:
    face_ids, _, weights, _ = _fragments(random_faces(24))
    return Sample({"attributes": torch.rand(24, 3, 2), "face_ids": face_ids, "weights": weights}, interpolate_faces)


@case(AlphaBlend)
def _blend_case() -> Sample:
    face_ids, _, _, distances = _fragments(random_faces(24))
    return Sample({"distances": distances, "face_ids": face_ids, "sigma": 0.01}, alpha_blend)


def rasterize_points(points: Tensor, radii: Tensor, height: int, width: int, per_pixel: int) -> tuple[Tensor, ...]:
    """For one image."""
    y, x = ((side - 1 - 2 * torch.arange(side).to(points)) / min(height, width) for side in (height, width))
    squares = ((points[:, 0] - x[:, None]) ** 2 + (points[:, 1] - y[:, None, None]) ** 2)[None]
    depths, ids = points[:, 2].where((squares < radii**2) & (points[:, 2] >= 0), torch.inf).sort(stable=True)
    return tuple(each.where(depths.isfinite(), -1)[..., :per_pixel] for each in (ids, depths, squares.gather(3, ids)))


@case(RasterizePoints)
def _points_case() -> Sample:
    random = torch.Generator().manual_seed(0)  # a pixel within rounding of a disc's edge could go either way
    discs = {"points": torch.randn(60, 3, generator=random), "radii": torch.rand(60, generator=random)}
    return Sample(
        discs | {"ranges": torch.tensor([[0, 60]]).int(), "height": 9, "width": 14, "per_pixel": 3}, rasterize_points
    )
