"""The geometry ops' self-checks, forward and backward against their twins."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import geometry
from any3d.checking import Check, worst_twin_error
from any3d.geometry import Lobes, twins

_TOLERANCE = 1e-4


def random_faces(count: int, size: float = 0.4) -> Tensor:
    """Corners for `rasterize_fragments`: roughly equilateral, of both windings, at depths near 3."""
    angles = torch.rand(count, 1) * 7 + torch.tensor([0, 2.1, 4.2]) * torch.randn(count, 1).sign()
    outlines = (
        size
        * torch.stack([angles.cos(), angles.sin(), torch.randn(count, 3)], -1)
        * (0.7 + torch.rand(count, 3, 1) / 2)
    )
    return outlines + torch.rand(count, 1, 3) * 2 + torch.tensor([-1, -1, 2])


def random_lobes(count: int) -> Lobes:
    return Lobes(torch.rand(count, 3), F.normalize(torch.randn(count, 3)), torch.rand(count) * 4)


def _rasterize_fragments(device: torch.device) -> float:
    """With the two ops that take fragments further."""

    def shade(ops: Any, corners: Tensor, colors: Tensor) -> tuple[Tensor, ...]:
        options = {"faces_per_pixel": 3, "blur_radius": 0.01, "perspective_correct": True, "clip_weights": True}
        ids, depths, weights, distances = ops.rasterize_fragments(corners, (12, 18), **options)
        return depths, ops.interpolate_faces(colors, ids, weights), ops.alpha_blend(distances, ids, 0.01)

    inputs = [random_faces(24).to(device), torch.rand(24, 3, 2).to(device)]
    return worst_twin_error(lambda *x: shade(geometry, *x), lambda *x: shade(twins, *x), inputs)


def _knn_points(device: torch.device) -> float:
    clouds = [torch.randn(2, count, 3).to(device) for count in (70, 45)]
    return worst_twin_error(
        lambda a, b: geometry.knn_points(a, b, 4)[0], lambda a, b: twins.knn_points(a, b, 4)[0], clouds
    )


def _sg_inner_product(device: torch.device) -> float:
    return worst_twin_error(
        lambda *x: geometry.sg_inner_product(Lobes(*x[:3]), Lobes(*x[3:])),
        lambda *x: twins.sg_inner_product(Lobes(*x[:3]), Lobes(*x[3:])),
        [each.to(device) for each in (*random_lobes(140), *random_lobes(9))],
    )


CHECKS = {
    "rasterize_fragments": Check(_rasterize_fragments, _TOLERANCE),
    "knn_points": Check(_knn_points, _TOLERANCE),
    "sg_inner_product": Check(_sg_inner_product, _TOLERANCE),
}
