"""What the ops on traced.h share: the declaration of their lists, their plan, and drawing many channels in passes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d.op import Op, long_indices, output
from any3d.op.arguments import INT32_MAX, check_limit, shape_error
from any3d.runtime import Program
from any3d.splat.tiles import TILE, check_lists, spread_of

_CHANNELS_PER_PASS = 8  # beside a splat's 13 other gradients, more would not stay in registers

CANVAS: dict[str, Any] = {"ranges": long_indices("*bounds"), "keys": long_indices("?entries")}
CANVAS |= {"tile_size": int, "columns": int, "rows": int, "images": tuple, "width": int, "height": int}
KEPT = {"remaining": output("pixels", kept=True), "stops": output("pixels", torch.int32, kept=True)}


def in_passes(
    op: str,
    draw: Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]],
    colors: Tensor,
    backgrounds: Any,
    images: torch.Size,
) -> tuple[Tensor, Tensor]:
    """The whole image, and the second result of the last pass. `backgrounds` may be one for all images."""
    channels = colors.shape[-1]
    if isinstance(backgrounds, Tensor) and backgrounds.shape == (channels,):
        backgrounds = backgrounds.expand(*images, channels)
    if channels <= _CHANNELS_PER_PASS:
        return draw(colors, backgrounds)
    if isinstance(backgrounds, Tensor) and backgrounds.shape != (*images, channels):
        raise shape_error(op, "backgrounds", str([*images, channels]), backgrounds)
    parts = [slice(start, start + _CHANNELS_PER_PASS) for start in range(0, channels, _CHANNELS_PER_PASS)]
    passes = [draw(colors[..., part], None if backgrounds is None else backgrounds[..., part]) for part in parts]
    return torch.cat([each[0] for each in passes], -1), passes[-1][1]


def with_depth(op: str, colors: Tensor | None, depths: Tensor, backgrounds: Any) -> tuple[Tensor, Any]:
    """The depth as a last channel, which has no background."""
    if colors is None:
        return depths[..., None], None
    if backgrounds is not None and not isinstance(backgrounds, Tensor):
        raise TypeError(f"{op}: backgrounds must be a tensor, got {type(backgrounds).__name__}")
    backgrounds = None if backgrounds is None else torch.nn.functional.pad(backgrounds, (0, 1))
    return torch.cat([colors, depths[..., None]], -1), backgrounds


class TracedOp(Op):
    def measure(self) -> None:
        self.count, self.image_count = math.prod(self.splats), math.prod(self.images)
        check_limit(self.name, "the number of splats", self.count, INT32_MAX)
        check_lists(self, self.image_count)
        if not 1 <= self.channels <= _CHANNELS_PER_PASS:
            raise ValueError(f"{self.name}: a pass has from 1 to {_CHANNELS_PER_PASS} channels, got {self.channels}")
        self.pixels = self.image_count * self.height * self.width

    def bind(self, kernels: Program, **defines: Any) -> None:
        blocks = self.image_count * self.columns * self.rows * (-(-self.tile_size // TILE)) ** 2
        sizes = {name: getattr(self, name) for name in ("width", "height", "tile_size", "columns", "rows")}
        sizes["spread"] = spread_of(self, self.image_count)
        found = (
            kernels.kernel(f"{self.name}_{way}", self.device, CHANNELS=self.channels, **defines)
            for way in ("forward", "backward")
        )
        self.ahead, self.back = (
            kernel.bind(blocks * kernel.block, **sizes, splats=self.count, images=self.image_count) for kernel in found
        )

    def to_backgrounds(self, grad_image: Tensor | None, remaining: Tensor, wanted: set[str]) -> dict[str, Tensor]:
        """`grad_image` has its channels last."""
        if "backgrounds" not in wanted or grad_image is None:
            return {}
        shown = grad_image * remaining.view(*grad_image.shape[:-1], 1)
        return {"backgrounds": shown.sum((-3, -2)).view(self.shapes["backgrounds"])}
