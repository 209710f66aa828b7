from typing import Any

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.splat.blend import Blend
from any3d.splat.contributions import Contributions
from any3d.splat.median_depths import MedianDepths
from any3d.splat.project import Splats
from any3d.splat.tiles import TILE, ListTiles, ListTilesWithin
from any3d.splat.twins.project import project
from any3d.splat.twins.scene import SIZE, random_scene

_LEAST_ALPHA, _MOST_ALPHA, _LEAST_TRANSMITTANCE = 1 / 255, 0.999, 1e-4


def blend(
    splats: Splats, width: int, height: int, *, backgrounds: Tensor | None = None, depth: str | None = None
) -> tuple[Tensor, Tensor]:
    """Every splat at every pixel, with no tiles."""
    colors, depths = splats.colors, splats.depths[..., None]
    features = torch.cat([*([] if colors is None else [colors]), *([depths] if depth else [])], -1)
    weights = weights_of(_alphas(splats, width, height))

    images, alphas = weights @ _front_to_back(splats, features)[:, None], weights.sum(-1, keepdim=True)
    if backgrounds is not None:
        images = images + (1 - alphas) * torch.nn.functional.pad(backgrounds, (0, bool(depth)))[..., None, None, :]
    if depth == "expected":
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp_min(1e-10)], -1)
    return images, alphas


def settled(splats: Splats, width: int, height: int) -> Tensor:
    """[cameras, height, width, 1]: false for the few pixels that rounding could take across a limit."""
    return within_limits(_alphas(splats, width, height))


def weights_of(alpha: Tensor) -> Tensor:
    """Along the last axis, from front to back."""
    alpha = _limited(alpha)
    alpha = alpha * ((1 - alpha).cumprod(-1) > _LEAST_TRANSMITTANCE)
    return alpha * (1 - alpha).cumprod(-1) / (1 - alpha)


def within_limits(alpha: Tensor) -> Tensor:
    ratios: tuple[Tensor, ...] = (
        alpha / _LEAST_ALPHA,
        alpha / _MOST_ALPHA,
        (1 - _limited(alpha)).cumprod(-1) / _LEAST_TRANSMITTANCE,
    )
    ratios += (ratios[2] * 2 * _LEAST_TRANSMITTANCE,)  # a half, where the median is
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


_COLUMNS, _ROWS = (-(-extent // TILE) for extent in SIZE)


def _random_splats() -> Splats:
    """In order of depth, and from the twin, so that a fault in `project` fails only its own case."""
    means, quats, scales, opacities, coefficients, viewmats, Ks = random_scene(150, 1)
    splats = project(means, quats, scales, opacities, coefficients[:, 0], viewmats, Ks, *SIZE, near=0.5)
    order = splats.depths[0].argsort()
    return Splats(*(value[:, order] for value in splats if value is not None))


def _whole_lists(splats: Splats) -> dict[str, Any]:
    """Tile lists in which each tile has every splat that is not culled."""
    keys = splats.radii[0, :, 0].nonzero()[:, 0]
    ranges = torch.tensor([0, len(keys)]).repeat(_COLUMNS * _ROWS)
    return {"ranges": ranges, "keys": keys, "tile_size": TILE, "columns": _COLUMNS, "rows": _ROWS}


@case(Blend)
def _blend_case() -> Sample:
    splats = _random_splats()
    sure = settled(splats, *SIZE)

    def twin(means2d: Tensor, shapes: Tensor, colors: Tensor) -> Tensor:
        return torch.cat(blend(splats._replace(means2d=means2d, shapes=shapes, colors=colors), *SIZE), -1) * sure

    tensors = {"means2d": splats.means2d, "shapes": splats.shapes, "colors": splats.colors}
    settings = {"images": (1,), "width": SIZE[0], "height": SIZE[1], "inria": False}
    return Sample(tensors | _whole_lists(splats) | settings, twin, lambda *outputs: torch.cat(outputs, -1).cpu() * sure)


@case(ListTilesWithin)
def _capacity_case() -> Sample:
    sample = _tiles_case()
    return sample._replace(arguments=sample.arguments | {"capacity": 3000})


@case(ListTiles)
def _tiles_case() -> Sample:
    """A tile may list more splats than show in it, so this compares the places of those that do."""
    splats = _random_splats()
    shows = _alphas(splats, *SIZE)[0].permute(2, 0, 1) > 1.001 * _LEAST_ALPHA
    needed = torch.nn.functional.max_pool2d(shows.float(), TILE, ceil_mode=True).flatten(1).T.bool()

    def view(ranges: Tensor, keys: Tensor) -> Tensor:
        places = torch.zeros(needed.shape)
        for tile, (start, end) in enumerate(ranges[: 2 * len(needed)].view(-1, 2).tolist()):
            listed = keys[start:end].cpu() & 0xFFFFFFFF
            places[tile, listed] = (needed[tile, listed].cumsum(0) * needed[tile, listed]).float()
        return places

    settings = {"width": SIZE[0], "height": SIZE[1], "inria": False}
    return Sample(splats._asdict() | settings, lambda: needed.cumsum(1) * needed, view)


@case(Contributions)
def _contributions_case() -> Sample:
    splats = _random_splats()
    alpha, sure = _limited(_alphas(splats, *SIZE)).flatten(0, 2), settled(splats, *SIZE).flatten(0, 2)
    blended = (alpha > 0) & ((1 - alpha).cumprod(-1) > _LEAST_TRANSMITTANCE)

    def view(splat_ids: Tensor, pixel_ids: Tensor) -> Tensor:
        return torch.zeros_like(blended).index_put_((pixel_ids.cpu(), splat_ids.cpu()), torch.tensor(True)) & sure

    tensors = {"means2d": splats.means2d, "shapes": splats.shapes, "transmittances": torch.ones(1, *SIZE[::-1])}
    return Sample(tensors | _whole_lists(splats) | {"first": 0, "end": 150}, lambda: blended & sure, view)


@case(MedianDepths)
def _median_case() -> Sample:
    splats = _random_splats()
    is_hidden, sure = (1 - _limited(_alphas(splats, *SIZE))).cumprod(-1) < 0.5, settled(splats, *SIZE)[..., 0]
    want = splats.depths[0, is_hidden.byte().argmax(-1)].where(is_hidden.any(-1), 15)
    tensors = {"means2d": splats.means2d, "shapes": splats.shapes, "depths": splats.depths}
    settings = {"width": SIZE[0], "height": SIZE[1], "beyond": 15.0}
    return Sample(tensors | _whole_lists(splats) | settings, lambda: want * sure, lambda got: got.cpu() * sure)
