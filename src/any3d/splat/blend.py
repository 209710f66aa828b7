"""Splats to images."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, floats, long_indices, op, output, trained
from any3d.op.arguments import INT32_MAX, blamed_on, check_limit, choose, integer, shape_error
from any3d.runtime import Program, allocator
from any3d.runtime.memory import carve, contiguous_strides
from any3d.splat.absgrad import with_absgrad
from any3d.splat.guess import draw_with_lists
from any3d.splat.lens import read_size
from any3d.splat.project import Splats
from any3d.splat.tiles import TILE, TileLists, check_lists, list_tiles_within, spread_of

_FORWARD = Program(Path(__file__).with_name("blend.hip"))
_BACKWARD = Program(Path(__file__).with_name("blend_backward.hip"))
_OP = "blend"
_CHANNELS_PER_PASS = 16  # more would not stay in registers
_DEPTH_MODES = {None: False, "accumulated": True, "expected": True}


def blend(
    splats: Splats,
    width: int,
    height: int,
    *,
    backgrounds: Tensor | None = None,
    depth: str | None = None,
    absgrad: bool = False,
    capacity: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Blend splats front to back. Row 0 is the top of the image.

    Args:
        splats: From `project`. One with a value that is not finite is left out.
        backgrounds: [..., cameras, channels], or [channels] for all.
        depth: "accumulated" adds a last channel with the sum of weight times depth, and "expected" divides it by alpha.
        absgrad: Whether the backward pass sets `splats.means2d.absgrad`, the sum of each pixel's absolute gradient.
        capacity: Room for so many overlaps of a splat with a tile of 16 x 16 pixels, at 8 bytes each. With it the host
            never waits for the GPU. If it is too small, every pixel is NaN and the splats' gradients are zero.

    Returns:
        The images, [..., cameras, height, width, channels], and their alpha, [..., cameras, height, width, 1].
    """
    report = functools.partial(setattr, splats.means2d, "absgrad") if absgrad else None
    return blend_with(splats, *read_size(_OP, width, height), backgrounds, depth, report, capacity)[:2]


def blend_with(
    splats: Splats,
    width: int,
    height: int,
    backgrounds: Tensor | None,
    depth: str | None,
    report_absgrad: Callable[[Tensor], None] | None,
    capacity: int | None = None,
) -> tuple[Tensor, Tensor, TileLists]:
    """`blend` for a size that has been checked. It gives the lists too."""
    _, means2d, depths, shapes, colors = splats
    has_depth = choose(_OP, "depth", depth, _DEPTH_MODES)
    if colors is None and not has_depth:
        raise ValueError(f"{_OP}: splats without colours need a depth mode, got None")

    def draw(lists: TileLists) -> "tuple[Tensor, Tensor, TileLists]":  # quoted for the compiler of PyTorch 2.4
        canvas = Canvas(depths.shape[:-1], width, height, lists, report_absgrad)
        return *blend_lists(means2d, shapes, colors, depths if has_depth else None, backgrounds, canvas), lists

    try:
        if capacity is None:
            images, alphas, lists = draw_with_lists(draw, splats, (width, height, False, None))
        else:
            images, alphas, lists = draw(
                list_tiles_within(splats, width, height, False, None, integer(_OP, "capacity", capacity))
            )
    except (TypeError, ValueError) as error:
        raise blamed_on(_OP, error) from None
    if depth == "expected":
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp_min(1e-10)], -1)
    return images, alphas, lists


class Canvas(NamedTuple):
    """All that blending needs besides the tensors that get gradients."""

    images: torch.Size
    width: int
    height: int
    lists: TileLists
    report_absgrad: Callable[[Tensor], None] | None = None
    inria: bool = False
    """Inria's cap on alpha and its gradient, and images with their channels first."""
    offsets: Tensor | None = None
    """[height, width, 2], by which each pixel's sample is moved."""
    jitter: Tensor | None = None
    """The largest magnitude in `offsets`."""


def blend_lists(
    means2d: Tensor, shapes: Tensor, colors: Tensor | None, depths: Tensor | None, backgrounds: Any, canvas: Canvas
) -> tuple[Tensor, Tensor]:
    """Blend the splats that `canvas.lists` names. `depths`, if given, is one more channel, with no background."""
    images, width, height, lists, report_absgrad, inria, offsets, jitter = canvas
    channels, absolute = 0 if colors is None else colors.shape[-1], None
    if not channels:
        backgrounds = None
    elif isinstance(backgrounds, Tensor) and images and backgrounds.shape == (channels,):
        backgrounds = backgrounds.expand(*images, channels)
    if report_absgrad is not None:
        absolute, means2d, shapes, colors = with_absgrad(report_absgrad, means2d, shapes, colors)
    rest = absolute, offsets, jitter, *lists, images, width, height, inria
    if colors is None or channels <= _CHANNELS_PER_PASS:
        return Blend.call(means2d, shapes, colors, depths, backgrounds, *rest)

    if isinstance(backgrounds, Tensor) and backgrounds.shape != (*images, channels):
        raise shape_error(_OP, "backgrounds", str([*images, channels]), backgrounds)
    starts, passes = range(0, channels, _CHANNELS_PER_PASS), []
    for start in starts:
        part, last = slice(start, start + _CHANNELS_PER_PASS), depths if start == starts[-1] else None
        background = backgrounds[..., part] if isinstance(backgrounds, Tensor) else backgrounds
        passes.append(Blend.call(means2d, shapes, colors[..., part], last, background, *rest))
    return torch.cat([each[0] for each in passes], -1), passes[0][1]


@op(
    _OP,
    means2d=trained("*splats 2"),
    shapes=trained("*splats 4"),
    colors=trained("*splats channels").optional,
    depths=trained("*splats").optional,
    backgrounds=trained("*images channels").optional,
    absolute=trained("*splats 2").optional,  # never read; its gradient is the sum of each pixel's |gradient of means2d|
    offsets=floats("height width 2").optional,
    jitter=floats("").optional,
    ranges=long_indices("*bounds"),
    keys=long_indices("?entries"),
    tile_size=int,
    columns=int,
    rows=int,
    images=tuple,
    width=int,
    height=int,
    inria=bool,
    returns={
        "image": output("*image_shape"),
        "alphas": output("*alphas_shape"),
        "remaining": output("pixels", kept=True),
        "stops": output("pixels", torch.int32, kept=True),
    },
)
class Blend(Op):
    def measure(self) -> None:
        self.count, self.image_count = math.prod(self.splats), math.prod(self.images)
        check_limit(_OP, "the number of splats", self.count, INT32_MAX)
        check_lists(self, self.image_count)
        self.channels, self.has_depth = self.shapes.get("colors", [0])[-1], "depths" in self.shapes
        if self.channels == 0 and ("colors" in self.shapes or "backgrounds" in self.shapes or not self.has_depth):
            raise ValueError(
                f"{_OP}: there must be colours with at least one channel, or else only depths, got neither"
            )
        if self.inria and self.image_count != 1:
            raise ValueError(f"{_OP}: Inria's rules are for one image, got {self.image_count}")
        plane, features = (self.height, self.width), self.channels + int(self.has_depth)
        self.image_shape = (features, *plane) if self.inria else (*self.images, *plane, features)
        self.alphas_shape = (1, *plane) if self.inria else (*self.images, *plane, 1)
        self.pixels = self.image_count * self.height * self.width

    def plan(self) -> None:
        self.defines = {"CHANNELS": self.channels, "DEPTH": self.has_depth, "INRIA": self.inria}
        self.blocks = self.image_count * self.columns * self.rows * (-(-self.tile_size // TILE)) ** 2
        self.sizes = {"splats": self.count, "images": self.image_count, "width": self.width, "height": self.height}
        self.sizes |= {"tile_size": self.tile_size, "columns": self.columns, "rows": self.rows}
        self.sizes["spread"] = spread_of(self, self.image_count)
        kernel = _FORWARD.kernel("blend_forward", self.device, **self.defines)
        self.ahead = kernel.bind(self.blocks * kernel.block, **self.sizes)

        # All gradients lie in one buffer, in this order. The stride keeps each of them aligned.
        self.stride, self.parts, offset = -(-self.count // 4) * 4, [], 0
        for name, width in {"shapes": 4, "means2d": 2, "absolute": 2, "colors": self.channels, "depths": 1}.items():
            if name in self.shapes:
                self.parts.append((name, tuple(self.shapes[name]), contiguous_strides(self.shapes[name]), offset))
                offset += width * self.stride
        self.new_grads = allocator((offset,), torch.float32, self.device, zeroed=True)

    def forward(
        self,
        means2d: Tensor,
        shapes: Tensor,
        colors: Tensor | None,
        depths: Tensor | None,
        backgrounds: Tensor | None,
        offsets: Tensor | None,
        jitter: Tensor | None,
        ranges: Tensor,
        keys: Tensor,
        image: Tensor,
        alphas: Tensor,
        remaining: Tensor | None,
        stops: Tensor | None,
    ) -> None:
        inputs = means2d, shapes, colors, depths, backgrounds, offsets, jitter, ranges, keys
        self.ahead(*inputs, remaining, stops, image, alphas, entries=keys.numel())

    @functools.cached_property
    def back(self) -> Callable[..., None]:
        more = {"ABSGRAD": "absolute" in self.shapes, "JITTERED": "offsets" in self.shapes}
        kernel = _BACKWARD.kernel("blend_backward", self.device, **self.defines, **more)
        return kernel.bind(self.blocks * kernel.block, **self.sizes, stride=self.stride)

    def backward(
        self,
        wanted: set[str],
        means2d: Tensor,
        shapes: Tensor,
        colors: Tensor | None,
        depths: Tensor | None,
        backgrounds: Tensor | None,
        offsets: Tensor | None,
        jitter: Tensor | None,
        ranges: Tensor,
        keys: Tensor,
        remaining: Tensor,
        stops: Tensor,
        grad_image: Tensor | None,
        grad_alphas: Tensor | None,
    ) -> dict[str, Tensor]:
        inputs, buffer = (means2d, shapes, colors, depths, backgrounds, offsets, jitter, ranges, keys), self.new_grads()
        self.back(*inputs, remaining, stops, grad_image, grad_alphas, buffer, entries=keys.numel())
        gradients = {name: carve(buffer, shape, strides, offset) for name, shape, strides, offset in self.parts}
        if "backgrounds" in wanted and grad_image is not None:
            by_pixel = grad_image.movedim(0, -1) if self.inria else grad_image
            shown = by_pixel[..., : self.channels] * remaining.view(*by_pixel.shape[:-1], 1)
            gradients["backgrounds"] = shown.sum((-3, -2)).view(self.shapes["backgrounds"])
        return gradients
