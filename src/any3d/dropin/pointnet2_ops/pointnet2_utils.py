"""The functions that programs call. Autograd follows the features by itself."""

import torch
from torch import Tensor

from . import _ext

furthest_point_sample = _ext.furthest_point_sampling
gather_operation = grouping_operation = _ext.gather_points


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    squares, found = _ext.three_nn(unknown, known)
    return squares.sqrt(), found


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    return _ext.three_interpolate(features, idx, weight.detach())


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return _ext.ball_query(new_xyz, xyz, radius, nsample)


def _joined(places: Tensor, features: Tensor | None, uses_places: bool) -> Tensor:
    return places if features is None else torch.cat([places, features], 1) if uses_places else features


class QueryAndGroup(torch.nn.Module):
    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        near = ball_query(self.radius, self.nsample, xyz, new_xyz)
        offsets = grouping_operation(xyz.mT, near) - new_xyz.mT[..., None]
        return _joined(offsets, None if features is None else grouping_operation(features, near), self.use_xyz)


class GroupAll(torch.nn.Module):
    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None) -> Tensor:
        return _joined(xyz.mT, features, self.use_xyz)[:, :, None]
