"""The compiled half. Points are [batch, points, 3], features [batch, channels, points], and indices int32."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import points

_PADDING = 1e-3  # the original takes a point whose squared norm is at most this for padding


@torch.no_grad()
def furthest_point_sampling(xyz: Tensor, npoint: int) -> Tensor:
    """It starts at point 0. Where a cloud runs out of points, that one repeats."""
    places = torch.arange(max(xyz.shape[1], npoint), device=xyz.device)
    is_real = (xyz.square().sum(2) > _PADDING) | (places[: xyz.shape[1]] == 0)
    counts = is_real.sum(1).clamp(max=npoint)
    rows = points.farthest_points(xyz[is_real], counts, F.pad(is_real.sum(1).cumsum(0), (1, 0)))
    chosen = torch.zeros(len(xyz), npoint, dtype=torch.int32, device=xyz.device)
    return chosen.masked_scatter_(places[:npoint] < counts[:, None], is_real.nonzero()[rows, 1].int())


@torch.no_grad()
def ball_query(new_xyz: Tensor, xyz: Tensor, radius: float, nsample: int) -> Tensor:
    """It is padded with the first hit, or with 0."""
    found = points.ball_query(new_xyz, xyz, nsample, radius)[1]
    return found.where(found >= 0, found[..., :1].clamp(min=0)).int()


@torch.no_grad()
def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    squares, found = points.knn_points(unknown, known, 3)
    return squares.masked_fill(found < 0, torch.inf), found.clamp(min=0).int()


def _spread(idx: Tensor, channels: int) -> Tensor:
    return idx.long().flatten(1)[:, None].expand(-1, channels, -1)


def gather_points(features: Tensor, idx: Tensor) -> Tensor:
    return features.gather(2, _spread(idx, features.shape[1])).unflatten(2, idx.shape[1:])


def gather_points_grad(grad_out: Tensor, idx: Tensor, n: int) -> Tensor:
    return grad_out.new_zeros(*grad_out.shape[:2], n).scatter_add_(
        2, _spread(idx, grad_out.shape[1]), grad_out.flatten(2)
    )


group_points, group_points_grad = gather_points, gather_points_grad


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    return (gather_points(features, idx) * weight[:, None]).sum(3)


def three_interpolate_grad(grad_out: Tensor, idx: Tensor, weight: Tensor, m: int) -> Tensor:
    return gather_points_grad(grad_out[..., None] * weight[:, None], idx, m)
