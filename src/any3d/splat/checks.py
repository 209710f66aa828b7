"""The splat ops' self-checks, forward and backward against their twins."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d import splat
from any3d.checking import Check, relative_error, worst_twin_error
from any3d.mesh import shapes
from any3d.splat import twins
from any3d.splat.contributions import contributions
from any3d.splat.lens import lens
from any3d.splat.tiles import list_tiles
from any3d.splat.training import selective_adam

SIZE = 75, 52  # no multiple of a tile, and enough tiles for a splat that a whole wave must share
_TOLERANCE = 1e-4


def random_scene(count: int, cameras: int = 2) -> list[Tensor]:
    """means, quats, scales, opacities, coefficients of degree 4, viewmats and Ks. Some Gaussians are out of view."""
    views = torch.tensor([1.0, -1, -1, 1])[:, None] * shapes.look_at_origin(torch.arange(cameras) + 0.4, 0.3, 2.6)
    intrinsics = torch.tensor([[60.0, 0, 39], [0, 55, 25], [0, 0, 1]]).repeat(cameras, 1, 1)
    geometry = torch.randn(count, 3) * 0.8, torch.randn(count, 4), (torch.randn(count, 3) * 0.8 - 2.5).exp()
    return [*geometry, torch.rand(count), torch.randn(count, 25, 3) * 0.3, views, intrinsics]


def _project(device: torch.device) -> float:
    *inputs, Ks = random_scene(150)
    inputs[4] = inputs[4][:, :16]

    def through(project: Callable[..., splat.Splats], Ks: Tensor) -> Callable[..., Any]:
        return lambda *values: project(*values, Ks, *SIZE, sh_degree=3, near=0.5)[1:]

    ours, twin = through(splat.project, Ks.to(device)), through(twins.project, Ks.double())
    return worst_twin_error(ours, twin, [value.to(device) for value in inputs])


def _reference_splats(device: torch.device) -> list[Tensor]:
    """From the twin, so that a fault in `project` fails only its own row."""
    means, quats, scales, opacities, coefficients, viewmats, Ks = random_scene(150, 1)
    splats = twins.project(means, quats, scales, opacities, coefficients[:, 0], viewmats, Ks, *SIZE, near=0.5)
    return [value.contiguous().to(device) for value in splats if value is not None]


def _blend(device: torch.device) -> float:
    radii, *inputs = _reference_splats(device)
    settled = twins.settled(splat.Splats(*(value.cpu() for value in (radii, *inputs))), *SIZE)
    return worst_twin_error(
        lambda *values: torch.cat(splat.blend(splat.Splats(radii, *values), *SIZE), -1) * settled.to(device),
        lambda *values: torch.cat(twins.blend(splat.Splats(radii.cpu(), *values), *SIZE), -1) * settled,
        inputs,
    )


def _stages(device: torch.device) -> float:
    """The smaller kernels behind gsplat's stage functions and optimiser."""
    means, quats, scales, *_, Ks = random_scene(70, 1)
    rows, columns = torch.triu_indices(3, 3)
    points, covars = (means + torch.tensor([0, 0, 5]))[None], twins.covariance(quats, scales)[None]
    errors = [
        worst_twin_error(
            splat.covariance,
            lambda q, s: twins.covariance(q, s)[:, rows, columns],
            [quats.to(device), scales.to(device)],
        ),
        worst_twin_error(
            lambda points, covars: lens(points, covars, Ks.to(device), *SIZE),
            lambda points, covars: twins.lens(points, covars, Ks.double(), *SIZE),
            [points.to(device), covars.to(device)],
        ),
    ]

    splats = splat.Splats(*_reference_splats(device))
    untouched, lists = torch.ones(1, *SIZE[::-1], device=device), list_tiles(splats, *SIZE, False, None)
    _, pixels = contributions(splats.means2d, splats.shapes, untouched, lists, 0, len(lists.keys))
    on_cpu = splat.Splats(*(value.cpu() for value in splats if value is not None))
    listed, settled = pixels.cpu().bincount(minlength=untouched.numel()) > 0, twins.settled(on_cpu, *SIZE).flatten()
    errors.append(relative_error(listed & settled, (twins.blend(on_cpu, *SIZE)[1].flatten() > 0) & settled))

    param, mean, square = (torch.zeros_like(means, device=device) for _ in range(3))
    selective_adam(param, means.to(device), mean, square, means[:, 0].to(device) > 0, 1.0, 0.5, 0.75, 0.0)
    return max(*errors, relative_error(param, -means.sign() * (means[:, :1] > 0)))


def _neighbours(device: torch.device) -> float:
    points = torch.randn(300, 3)
    nearest = torch.cdist(points.double(), points.double()).square().topk(4, largest=False).values
    return relative_error(splat.neighbour_distances(points.to(device)), nearest[:, 1:].mean(1))


CHECKS = {
    "splat project": Check(_project, _TOLERANCE),
    "splat blend": Check(_blend, _TOLERANCE),
    "splat stages": Check(_stages, _TOLERANCE),
    "neighbour distances": Check(_neighbours, _TOLERANCE),
}
