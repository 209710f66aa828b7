"""Adding point clouds into dense volumes. Both functions write into the caller's tensors, whatever their strides."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from any3d.dropin.gradients import pull_back

Index = tuple[Tensor, ...]


def _shares(
    points: Tensor, grid_sizes: Tensor, mask: Tensor, align_corners: bool, splat: bool
) -> Iterator[tuple[Index, Index, Tensor]]:
    """For each of a point's one or eight voxels: the (cloud, point) that count, the (cloud, z, y, x), the weights."""
    sides = grid_sizes[:, None]
    shares = (points.flip(2) + 1) / 2
    places = shares * (sides - 1) if align_corners else shares * sides - 0.5
    # The nearest voxel is found as C's `lround` finds it, with halves going away from zero.
    lowest = places.detach().floor() if splat else (places + 0.5 * places.sign()).detach().trunc()
    for step in itertools.product((0, 1) if splat else (0,), repeat=3):
        voxels = lowest + lowest.new_tensor(step)
        rows = (((voxels >= 0) & (voxels < sides)).all(2) & (mask != 0)).nonzero().unbind(1)
        beyond = (places - lowest)[rows]
        weights = beyond.where(beyond.new_tensor(step) == 1, 1 - beyond).prod(1, keepdim=True)
        yield rows, (rows[0], *voxels[rows].long().unbind(1)), weights if splat else torch.ones_like(weights)


@torch.no_grad()
def points_to_volumes_forward(
    points: Tensor,
    features: Tensor,
    densities: Tensor,
    volumes: Tensor,
    grid_sizes: Tensor,
    mask: Tensor,
    point_weight: float,
    align_corners: bool,
    splat: bool,
) -> None:
    for rows, voxels, weights in _shares(points, grid_sizes, mask, align_corners, splat):
        densities.movedim(1, -1).index_put_(voxels, point_weight * weights, accumulate=True)
        volumes.movedim(1, -1).index_put_(voxels, point_weight * weights * features[rows], accumulate=True)


def points_to_volumes_backward(
    points: Tensor,
    features: Tensor,
    grid_sizes: Tensor,
    mask: Tensor,
    point_weight: float,
    align_corners: bool,
    splat: bool,
    grad_densities: Tensor,
    grad_volumes: Tensor,
    grad_points: Tensor,
    grad_features: Tensor,
) -> None:
    def gain(points: Tensor, features: Tensor) -> Tensor:
        """What the points add to the loss, to first order."""
        total = points.new_zeros(())
        for rows, voxels, weights in _shares(points, grid_sizes, mask, align_corners, splat):
            by_features = (features[rows] * grad_volumes.movedim(1, -1)[voxels]).sum(1, keepdim=True)
            total = total + (weights * (by_features + grad_densities.movedim(1, -1)[voxels])).sum()
        return point_weight * total

    to_points, to_features = pull_back(gain, [points, features], None)
    grad_features += to_features
    if splat:  # Otherwise the points have no gradient, and `grad_points` is a placeholder of one value.
        grad_points += to_points
