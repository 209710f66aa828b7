import torch
from torch import Tensor

from any3d.splat.project import Splats

_LEAST_ALPHA, _MOST_ALPHA, _LEAST_TRANSMITTANCE = 1 / 255, 0.999, 1e-4


def blend(
    splats: Splats, width: int, height: int, *, backgrounds: Tensor | None = None, depth: str | None = None
) -> tuple[Tensor, Tensor]:
    """Every splat at every pixel, with no tiles."""
    colors, depths = splats.colors, splats.depths[..., None]
    features = torch.cat([*([] if colors is None else [colors]), *([depths] if depth else [])], -1)
    alpha = _limited(_alphas(splats, width, height))
    alpha = alpha * ((1 - alpha).cumprod(-1) > _LEAST_TRANSMITTANCE)
    weights = alpha * (1 - alpha).cumprod(-1) / (1 - alpha)

    images, alphas = weights @ _front_to_back(splats, features)[:, None], weights.sum(-1, keepdim=True)
    if backgrounds is not None:
        images = images + (1 - alphas) * torch.nn.functional.pad(backgrounds, (0, bool(depth)))[..., None, None, :]
    if depth == "expected":
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp_min(1e-10)], -1)
    return images, alphas


def settled(splats: Splats, width: int, height: int) -> Tensor:
    """[cameras, height, width, 1]: false for the few pixels that rounding could take across a limit."""
    alpha = _alphas(splats, width, height)
    ratios = alpha / _LEAST_ALPHA, alpha / _MOST_ALPHA, (1 - _limited(alpha)).cumprod(-1) / _LEAST_TRANSMITTANCE
    return ((torch.cat(ratios, -1) - 1).abs() > 1e-4).all(-1, keepdim=True)


def _front_to_back(splats: Splats, values: Tensor) -> Tensor:
    return values.take_along_dim(splats.depths.float().argsort(dim=1, stable=True)[..., None], 1)


def _alphas(splats: Splats, width: int, height: int) -> Tensor:
    """[cameras, height, width, N]"""
    radii, means2d, shapes = (
        _front_to_back(splats, v)[:, None, None] for v in (splats.radii, splats.means2d, splats.shapes)
    )
    dx = means2d[..., 0] - (torch.arange(width).to(shapes)[:, None] + 0.5)
    dy = means2d[..., 1] - (torch.arange(height).to(shapes)[:, None, None] + 0.5)
    a, b, c, opacity = shapes.unbind(-1)
    return opacity * (-(a * dx * dx + c * dy * dy) / 2 - b * dx * dy).exp() * (radii[..., 0] > 0)


def _limited(alpha: Tensor) -> Tensor:
    return alpha.clamp_max(_MOST_ALPHA) * (alpha >= _LEAST_ALPHA)
