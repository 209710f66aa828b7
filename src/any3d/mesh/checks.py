"""The mesh ops' self-checks, forward and backward against their twins."""

import functools

import torch
from torch import Tensor

from any3d import mesh
from any3d.checking import Check, worst_twin_error
from any3d.mesh import shapes, twins

_RESOLUTION = (29, 44)  # no multiple of any wave size or tile
_TOLERANCE = 1e-4


def _scene(distance: float = 2.6) -> tuple[Tensor, Tensor]:
    vertices, tri = shapes.torus(14, 8)
    cameras = shapes.perspective(2.2, 1.0, 0.1, 20.0) @ shapes.look_at_origin(torch.tensor([0.7, 1.7]), 0.5, distance)
    return shapes.transform(vertices, cameras), tri


def _reference_raster() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`pos`, `tri`, `rast` and `rast_db` from the twins, so that a fault in `rasterize` fails only its own row."""
    pos, tri = _scene()
    rast, rast_db = twins.rasterize(pos.double(), tri, twins.visible_ids(pos.double(), tri, _RESOLUTION))
    return pos, tri, rast.float(), rast_db.float()


def _rasterize(device: torch.device) -> float:
    """From afar the triangles are small. From inside the torus's hole they are large and clipped."""
    (far, tri), (near, _) = _scene(), _scene(0.6)
    pos = torch.cat([far, near])
    ids = mesh.rasterize(pos.to(device), tri.to(device), _RESOLUTION)[0][..., 3].cpu()
    wrong = (ids != twins.visible_ids(pos.double(), tri, _RESOLUTION)).double().mean().item()
    if wrong > 0.02:  # the twin does not round vertices, which moves about 0.5% of these pixels
        raise AssertionError(f"{wrong:.1%} of the pixels show the wrong triangle")

    def without_id(rast: Tensor, rast_db: Tensor) -> tuple[Tensor, Tensor]:
        return rast[..., :3], rast_db

    return worst_twin_error(
        lambda pos: without_id(*mesh.rasterize(pos, tri.to(device), _RESOLUTION)),
        lambda pos: without_id(*twins.rasterize(pos, tri, ids)),
        [pos.to(device)],
    )


def _interpolate(device: torch.device) -> float:
    pos, tri, rast, rast_db = _reference_raster()
    return worst_twin_error(
        lambda attr, rast, rast_db: mesh.interpolate(attr, rast, tri.to(device), rast_db, "all"),
        lambda attr, rast, rast_db: twins.interpolate(attr, rast, tri, rast_db, "all"),
        [value.to(device) for value in (pos[..., :2], rast, rast_db)],
    )


def _texture(boundary_mode: str, shape: tuple[int, ...], components: int, device: torch.device) -> float:
    uv = torch.randn(2, 9, 1, components) + torch.linspace(0, 1, 45)[:, None]  # neighbours share texels
    inputs = torch.rand(shape), uv, torch.randn(2, 9, 45, 2 * components) / 8
    return worst_twin_error(
        functools.partial(mesh.texture, boundary_mode=boundary_mode),
        functools.partial(twins.texture, boundary_mode=boundary_mode),
        [value.to(device) for value in inputs],
    )


def _antialias(device: torch.device) -> float:
    pos, tri, rast, _ = _reference_raster()
    return worst_twin_error(
        lambda color, pos: mesh.antialias(color, rast.to(device), pos, tri.to(device)),
        lambda color, pos: twins.antialias(color, rast.double(), pos, tri),
        [torch.rand(2, *_RESOLUTION, 3).to(device), pos.to(device)],
    )


CHECKS = {
    "rasterize": Check(_rasterize, _TOLERANCE),
    "interpolate": Check(_interpolate, _TOLERANCE),
    "texture": Check(functools.partial(_texture, "wrap", (2, 12, 40, 3), 2), _TOLERANCE),
    "texture, cube map": Check(functools.partial(_texture, "cube", (1, 6, 8, 8, 3), 3), _TOLERANCE),
    "antialias": Check(_antialias, _TOLERANCE),
}
