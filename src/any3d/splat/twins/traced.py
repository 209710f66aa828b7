"""Surfels, and Gaussians along rays: every splat at every pixel of one image. Splats come in order of depth."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.splat.blend_surfels import BlendSurfels
from any3d.splat.blend_volumes import BlendVolumes
from any3d.splat.cameras import Cameras, axes_of
from any3d.splat.project_surfels import ProjectSurfels
from any3d.splat.twins.blend import weights_of, within_limits
from any3d.splat.twins.scene import random_scene

_WIDTH, _HEIGHT, _COUNT = 21, 18, 24


def project_surfels(
    means: Tensor, quats: Tensor, scales: Tensor, opacities: Tensor, viewmats: Tensor, Ks: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The centres, the depths and the discs, with nothing culled."""
    turn, shift = viewmats[:, None, :3, :3], viewmats[:, None, :3, 3:]
    axes, seen = turn @ axes_of(quats).mT, turn @ means[..., None] + shift
    matrices = Ks[:, None] @ torch.cat([axes[..., :2] * scales[:, None], seen], -1)
    forms = (matrices * matrices[..., 2:, :] * matrices.new_tensor([1, 1, -1])).sum(-1)
    normals = -axes[..., 2] * (axes[..., 2:] * seen).sum(-2).sign()
    discs = torch.cat([matrices.flatten(-2), normals, opacities[:, None].expand(len(Ks), -1, 1)], -1)
    return forms[..., :2] / forms[..., 2:], seen[..., 2, 0], discs


def surfel_alphas(means2d: Tensor, discs: Tensor, width: int, height: int) -> Tensor:
    """[height, width, N], before any limit."""
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).view(height, width, 1, 2) + 0.5
    rays = F.pad(pixels, (0, 1), value=1).to(discs)[..., None]
    hits = (discs[:, :9].view(-1, 3, 3).inverse() @ rays)[..., 0]
    squares = (hits[..., :2] / hits[..., 2:]).square().sum(-1).minimum(2 * (pixels - means2d).square().sum(-1))
    return discs[:, 12] * (-squares / 2).exp()


def blend_surfels(means2d: Tensor, discs: Tensor, colors: Tensor, width: int, height: int) -> Tensor:
    """The colours and then the seven maps, as the channels of one image. The last colour is the depth."""
    weights, depths = weights_of(surfel_alphas(means2d, discs, width, height)), colors[:, -1]
    is_middle = (weights > 0) & (weights.cumsum(-1) - weights < 0.5)
    is_middle &= is_middle.cumsum(-1) == is_middle.sum(-1, keepdim=True)
    distortions = 2 * ((weights @ (depths - depths[:, None]).triu()) * weights).sum(-1, keepdim=True)
    sums = weights @ torch.cat([colors, depths[:, None], torch.ones_like(depths[:, None]), discs[:, 9:12]], 1)
    return torch.cat([sums, is_middle.to(depths) @ depths[:, None], distortions], -1)


def volume_alphas(rays: Tensor, bodies: Tensor) -> Tensor:
    to_ball = bodies[:, 3:12].view(-1, 3, 3)
    origins, directions = (
        to_ball @ each[..., None] for each in (rays[..., None, :3] - bodies[:, :3], rays[..., None, 3:])
    )
    return (
        bodies[:, 12]
        * (-torch.linalg.cross(origins, F.normalize(directions, dim=-2), dim=-2).square().sum((-2, -1)) / 2).exp()
    )


def blend_volumes(rays: Tensor, bodies: Tensor, colors: Tensor) -> Tensor:
    """The colours and then alpha."""
    return weights_of(volume_alphas(rays, bodies)) @ F.pad(colors, (0, 1), value=1)


def _scene(cameras: int = 1) -> list[Tensor]:
    """Of large splats, well in front of the cameras."""
    means, quats, scales, opacities, _, viewmats, Ks = random_scene(_COUNT, cameras)
    Ks[:, :2] *= 0.3
    return [means.clamp(-0.8, 0.8), quats, scales.clamp(0.05, 0.3), opacities, viewmats, Ks]


def _canvas() -> dict[str, Any]:
    lists = {"ranges": torch.tensor([0, _COUNT]).repeat(4), "keys": torch.arange(_COUNT)}
    return lists | {"tile_size": 16, "columns": 2, "rows": 2, "images": (), "width": _WIDTH, "height": _HEIGHT}


@case(ProjectSurfels)
def _project_case() -> Sample:
    """The image is so large that nothing is culled."""
    arguments: dict[str, Any] = dict(
        zip(("means", "quats", "scales", "opacities", "viewmats", "Ks"), _scene(2), strict=True)
    )
    arguments["scales"], arguments["Ks"][:, :2, 2] = arguments["scales"][:, :2].contiguous(), 20
    return Sample(arguments | {"width": 40, "height": 40}, project_surfels, lambda *out: (out[1], out[2], out[5]))


@case(BlendSurfels, tolerance=1e-3)
def _surfels_case() -> Sample:
    """Near a disc's edge-on view, float32 keeps only some four digits of where a ray meets it."""
    means, quats, scales, *rest = _scene()
    means2d, _, discs = (each[0] for each in project_surfels(means, quats, scales[:, :2], *rest))
    sure = within_limits(surfel_alphas(means2d.double(), discs.double(), _WIDTH, _HEIGHT))
    return Sample(
        {"means2d": means2d, "discs": discs, "colors": torch.rand(_COUNT, 4)} | _canvas(),
        lambda means2d, discs, colors: blend_surfels(means2d, discs, colors, _WIDTH, _HEIGHT) * sure,
        lambda image, maps: torch.cat([image, maps.movedim(0, -1)], -1).cpu() * sure,
    )


@case(BlendVolumes)
def _volumes_case() -> Sample:
    means, quats, scales, opacities, viewmats, Ks = _scene()
    rays = Cameras(viewmats, Ks, _WIDTH, _HEIGHT, model="fisheye").rays()[0]
    bodies = torch.cat([means, (axes_of(quats) / scales[..., None]).flatten(1), opacities[:, None]], 1)
    sure = within_limits(volume_alphas(rays.double(), bodies.double()))
    return Sample(
        {"rays": rays, "bodies": bodies, "colors": torch.rand(_COUNT, 3)} | _canvas(),
        lambda rays, bodies, colors: blend_volumes(rays, bodies, colors) * sure,
        lambda *outputs: torch.cat(outputs, -1).cpu() * sure,
    )
