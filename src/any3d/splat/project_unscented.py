"""Gaussians onto the screen through any lens, by the unscented transform ("3DGUT", Wu and others, 2025)."""

from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import FLOATS, check_shaped, check_tensor, integer, shape_error
from any3d.splat.cameras import Cameras, axes_of
from any3d.splat.project import Splats, with_colors

_OP = "project_unscented"
_LEAST_ALPHA, _MOST_SIGMAS, _MOST_RADIUS = 1 / 255, 3.33, 1e9


class SigmaPoints(NamedTuple):
    """Van der Merwe's parameters, and whether all seven points must lie within `margin` images of the image."""

    alpha: float = 0.1
    beta: float = 2.0
    kappa: float = 0.0
    margin: float = 0.1
    needs_all: bool = True


def project_unscented(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor | None,
    cameras: Cameras,
    *,
    sh_degree: int | None = None,
    blur: float = 0.3,
    antialias: bool = False,
    near: float = 0.01,
    far: float = 1e10,
    radius_clip: float = 0.0,
) -> Splats:
    """`project` through `Cameras`. Only the opacities and the colours get gradients, so train with `blend_volumes`.

    Each Gaussian is fitted to the pictures of seven points near its mean. It is culled if one of those is behind the
    camera, or more than a tenth of the image outside it.
    """
    geometry = means, quats, scales, opacities
    splats = unscented_geometry(_OP, geometry, cameras, SigmaPoints(), blur, near, far, radius_clip)
    shown = opacities.unsqueeze(-2) * splats.shapes[..., 3] if antialias else opacities.unsqueeze(-2)
    shown = shown.where(splats.radii[..., 0] > 0, 0)
    splats = splats._replace(shapes=torch.cat([splats.shapes[..., :3], shown[..., None]], -1))
    if colors is None:
        return splats
    if sh_degree is None:
        return with_colors(_OP, splats, means, colors, 0, None)
    check_tensor(_OP, "colors", colors, means.device, FLOATS)
    if colors.ndim == means.ndim + 1:
        colors = colors.unsqueeze(-4).expand(*splats.depths.shape[:-1], -1, -1, -1)
    eyes = sum(torch.linalg.inv_ex(pose)[0][:, :3, 3] for pose in (cameras.start, cameras.end)) / 2
    return with_colors(
        _OP, splats, means, colors, integer(_OP, "sh_degree", sh_degree), torch.as_tensor(eyes).view(*cameras.shape, 3)
    )


@torch.no_grad()
@torch.autocast("cuda", enabled=False)
def unscented_geometry(
    op: str,
    gaussians: tuple[Tensor, Tensor, Tensor, Tensor | None],
    cameras: Cameras,
    sigma: SigmaPoints,
    blur: float,
    near: float,
    far: float,
    radius_clip: float,
) -> Splats:
    """Splats without colours. In place of the opacity they have the factor on it that makes up for the blur."""
    check_tensor(op, "means", gaussians[0], cameras.device, FLOATS)
    if gaussians[0].ndim < 2:
        raise shape_error(op, "means", "[..., N, 3]", gaussians[0])
    owners = *cameras.shape[:-1], gaussians[0].shape[-2]
    opacities = gaussians[0].new_ones(owners) if gaussians[3] is None else gaussians[3]
    named = zip(
        ("means", "quats", "scales", "opacities"), (*gaussians[:3], opacities), ((3,), (4,), (3,), ()), strict=True
    )
    means, quats, scales, opacities = (check_shaped(op, n, v, cameras.device, (*owners, *size)) for n, v, size in named)

    def for_each_camera(values: Tensor) -> Tensor:
        flat = values.reshape(cameras.shape[:-1].numel(), *values.shape[len(owners) - 1 :])
        return flat.repeat_interleave(cameras.shape[-1], 0)

    spread = sigma.alpha**2 * (3 + sigma.kappa)
    steps = axes_of(quats) * scales[..., None] * spread**0.5
    points = for_each_camera(means.unsqueeze(-2) + torch.cat([0 * steps[..., :1, :], steps, -steps], -2))
    pixels, is_valid = (
        each.unflatten(1, (owners[-1], 7)) for each in cameras.to_pixels(points.flatten(1, 2), sigma.margin)
    )
    depths = cameras.in_view(points[:, :, 0], points.new_full((1, 1, 1), 0.5))[..., 2]

    # The weights are large and of both signs, so everything is measured from the middle point.
    offsets = pixels - pixels[:, :, :1]
    mean = offsets.sum(2) / (2 * spread)
    weights = pixels.new_tensor([2 - 3 / spread - sigma.alpha**2 + sigma.beta, *[0.5 / spread] * 6])
    x, y = (offsets - mean[:, :, None]).unbind(3)
    xx, xy, yy = ((weights * each).sum(2) for each in (x * x, x * y, y * y))
    sharp, xx, yy = xx * yy - xy * xy, xx + blur, yy + blur
    determinant, centres = xx * yy - xy * xy, pixels[:, :, 0] + mean
    kept = (sharp / determinant).clamp(min=0).sqrt()

    peak = for_each_camera(opacities) * kept if gaussians[3] is not None else torch.ones_like(kept)
    sigmas = (2 * (peak / _LEAST_ALPHA).log()).sqrt().clamp(max=_MOST_SIGMAS)
    radii = (sigmas[..., None] * torch.stack([xx, yy], 2).sqrt()).ceil().clamp(max=_MOST_RADIUS)
    is_shown = (is_valid.all(2) if sigma.needs_all else is_valid.any(2)) & (depths >= near) & (depths <= far)
    is_shown &= (determinant > 0) & (radii.amax(2) > radius_clip) & (radii > 0).all(2) & peak.isfinite()
    is_shown &= ((centres + radii > 0) & (centres - radii < centres.new_tensor(cameras.size))).all(2)
    shapes = torch.stack([yy / determinant, -xy / determinant, xx / determinant, kept], 2)
    radii, centres, depths, shapes = (
        each.where(is_shown[..., None], 0).unflatten(0, cameras.shape)
        for each in (radii, centres, depths[..., None], shapes)
    )
    return Splats(radii.int(), centres, depths[..., 0], shapes, None)
