"""Gaussians to images, along each pixel's own ray."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Zeros, floats, op, output, trained
from any3d.op.arguments import FLOATS, check_shaped, check_tensor, shape_error
from any3d.runtime import Program
from any3d.splat.blend import Canvas
from any3d.splat.cameras import axes_of
from any3d.splat.project import Splats
from any3d.splat.tiles import list_tiles
from any3d.splat.traced import CANVAS, KEPT, TracedOp, in_passes

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "blend_volumes"


def blend_volumes(
    splats: Splats, means: Tensor, quats: Tensor, scales: Tensor, rays: Tensor, *, backgrounds: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`blend`, where a Gaussian's alpha is its greatest density along a pixel's ray. That is right through any lens.

    Args:
        splats: From `project_unscented` or `project`. They give the tiles, the order, the opacities and the colours.
        means, quats, scales: The Gaussians that were projected. They get gradients.
        rays: [..., cameras, height, width, 6], from `Cameras.rays`. A pixel with a direction of zero shows nothing.
        backgrounds: [..., cameras, channels], or [channels] for all.
    """
    check_tensor(_OP, "rays", rays, splats.depths.device, FLOATS)
    if rays.ndim < 4 or splats.colors is None:
        raise shape_error(_OP, "rays", "[..., cameras, height, width, 6], for splats that have colours", rays)
    (height, width, _), opacities = rays.shape[-3:], splats.shapes[..., 3]
    unbounded = splats._replace(shapes=F.pad(opacities.detach()[..., None], (3, 0)))  # every tile within the radii
    canvas = Canvas(splats.depths.shape[:-1], width, height, list_tiles(unbounded, width, height, False, None))
    return blend_listed_volumes(means, quats, scales, opacities, splats.colors, rays, backgrounds, canvas)


def blend_listed_volumes(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    rays: Tensor,
    backgrounds: Any,
    canvas: Canvas,
) -> tuple[Tensor, Tensor]:
    """`opacities` is [..., cameras, N]."""
    owners, device = (*opacities.shape[:-2], opacities.shape[-1]), opacities.device
    parts = ("means", means, 3), ("quats", quats, 4), ("scales", scales, 3)
    means, quats, scales = (check_shaped(_OP, name, value, device, (*owners, size)) for name, value, size in parts)
    # Stand-ins for what is culled, so that no NaN of theirs comes back in a gradient.
    is_real = ((1 / scales).isfinite().all(-1) & (quats.norm(dim=-1) * scales.sum(-1)).isfinite())[..., None]
    to_ball = axes_of(quats.where(is_real, 1)) / scales.where(is_real, 1)[..., None]
    shared = torch.cat([means, to_ball.flatten(-2)], -1).unsqueeze(-3).expand(*opacities.shape, -1)
    bodies = torch.cat([shared, opacities[..., None].where(is_real.unsqueeze(-3), 0)], -1)
    rest = *canvas.lists, canvas.images, canvas.width, canvas.height
    return in_passes(
        _OP, lambda *seen: BlendVolumes.call(rays, bodies, *seen, *rest), colors, backgrounds, canvas.images
    )


@op(
    _OP,
    rays=floats("*images height width 6"),
    bodies=trained("*splats 13"),
    colors=trained("*splats channels"),
    backgrounds=trained("*images channels").optional,
    **CANVAS,
    returns={"image": output("*images height width channels"), "alphas": output("*images height width 1"), **KEPT},
)
class BlendVolumes(TracedOp):
    def plan(self) -> None:
        self.bind(_KERNELS)

    def forward(
        self,
        rays: Tensor,
        bodies: Tensor,
        colors: Tensor,
        backgrounds: Tensor | None,
        ranges: Tensor,
        keys: Tensor,
        image: Tensor,
        alphas: Tensor,
        remaining: Tensor | None,
        stops: Tensor | None,
    ) -> None:
        self.ahead(
            rays, bodies, colors, backgrounds, ranges, keys, image, alphas, remaining, stops, entries=keys.numel()
        )

    def backward(
        self,
        wanted: set[str],
        rays: Tensor,
        bodies: Tensor,
        colors: Tensor,
        backgrounds: Tensor | None,
        ranges: Tensor,
        keys: Tensor,
        remaining: Tensor,
        stops: Tensor,
        grad_image: Tensor | None,
        grad_alphas: Tensor | None,
        grad_bodies: Zeros,
        grad_colors: Zeros,
    ) -> dict[str, Tensor]:
        inputs = rays, bodies, colors, backgrounds, ranges, keys, remaining, stops
        self.back(*inputs, grad_image, grad_alphas, grad_bodies, grad_colors, entries=keys.numel())
        return self.to_backgrounds(grad_image, remaining, wanted)
