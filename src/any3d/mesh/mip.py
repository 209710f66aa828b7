"""Mip pyramids: their layout, building one from a texture, and taking a gradient back."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.arguments import check_limit, floats, integer, shape_error
from any3d.autograd import untraced
from any3d.mesh.inputs import MAX_EXTENT
from any3d.runtime import Program, empty

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_TILE = 16


class Pyramid(NamedTuple):
    """The shape of a texture and its mip levels, which pyramid.h lays out."""

    width: int
    height: int
    layers: int
    last_level: int
    channels: int

    def extent(self, level: int) -> tuple[int, int]:
        """(height, width)"""
        return max(self.height >> level, 1), max(self.width >> level, 1)

    def limited(self, last_level: int) -> "Pyramid":
        return self if last_level >= self.last_level else self._replace(last_level=last_level)


@dataclass(frozen=True, eq=False)
class Mip:
    """A texture's mip levels, built once by `build_mip`."""

    texture_shape: torch.Size
    last_level: int
    texels: Tensor


@untraced
def build_mip(tex: Tensor, max_mip_level: int | None = None, cube_mode: bool = False) -> Mip:
    """Build the mip levels of a texture that does not change, for the `mip` argument of `texture`.

    Each level halves both extents, rounding down, until they are 1. A texel is the mean of the area that it covers.
    """
    tex, pyramid = read_texture("build_mip", tex, cube_mode, max_mip_level)
    return Mip(tex.shape, pyramid.last_level, mip_forward(tex, pyramid))


def read_texture(op: str, tex: Any, cube: bool, max_mip_level: int | None) -> tuple[Tensor, Pyramid]:
    tex = floats(op, "tex", tex)
    shape = tex.shape
    if cube and (len(shape) != 5 or shape[1] != 6 or shape[2] != shape[3] or 0 in shape[1:]):
        raise shape_error(op, "tex", "[batch, 6, size, size, channels] as a cube map, and not be empty", tex)
    if not cube and (len(shape) != 4 or 0 in shape[1:]):
        raise shape_error(op, "tex", "[batch, height, width, channels] unless it is a cube map, and not be empty", tex)
    height, width, channels = shape[-3], shape[-2], shape[-1]
    longest = max(height, width)
    check_limit(op, "the height and width of tex", longest, MAX_EXTENT)
    last_level = longest.bit_length() - 1
    if max_mip_level is not None:
        if isinstance(max_mip_level, float) and math.isfinite(max_mip_level):  # as math.log2 of a size gives
            max_mip_level = int(max_mip_level)
        if integer(op, "max_mip_level", max_mip_level) < 0:
            raise ValueError(f"{op}: max_mip_level must be None or at least 0, got {max_mip_level}")
        last_level = min(last_level, int(max_mip_level))
    return tex, Pyramid(width, height, shape[0] * (6 if cube else 1), last_level, channels)


def pack_levels(op: str, levels: Sequence[Tensor], tex: Tensor, pyramid: Pyramid) -> Tensor | None:
    """The user's own levels in one buffer. Autograd takes its gradient back to each."""
    possible = max(pyramid.height, pyramid.width).bit_length() - 1
    check_limit(op, "the number of levels in mip", len(levels), possible)
    flat = []
    for i, level in enumerate(levels):
        level = floats(op, f"mip[{i}]", level, tex.device)
        expected = [*tex.shape[:-3], *pyramid.extent(i + 1), pyramid.channels]
        if list(level.shape) != expected:
            raise shape_error(op, f"mip[{i}]", str(expected), level)
        flat.append(level.view(-1))
    return torch.cat(flat) if flat else None


@functools.lru_cache(maxsize=256)
def mip_floats(pyramid: Pyramid) -> int:
    """The size of the buffer that holds the levels after the first."""
    return pyramid.channels * pyramid.layers * sum(math.prod(pyramid.extent(i + 1)) for i in range(pyramid.last_level))


def mip_forward(tex: Tensor, pyramid: Pyramid) -> Tensor:
    width, height, layers, _, channels = pyramid
    mips = empty(mip_floats(pyramid), device=tex.device)
    kernel = _PROGRAM.kernel("mip_forward", tex.device, CHANNELS=channels)
    for source, steps, tiles in _launches(pyramid, _TILE.bit_length(), 1, _TILE):
        kernel.launch(tiles * kernel.block, tex, mips, width, height, layers, source, steps)
    return mips


def mip_backward(grad_texels: Tensor, pyramid: Pyramid) -> None:
    """Add the gradient of the levels to that of the texture, which comes before them in `grad_texels`."""
    width, height, layers, last_level, channels = pyramid
    kernel = _PROGRAM.kernel("mip_backward", grad_texels.device, CHANNELS=channels)
    for target, steps, quads in reversed(_launches(pyramid, last_level, 0, 2)):
        kernel.launch(quads, grad_texels, width, height, layers, target, steps)


@functools.lru_cache(maxsize=256)
def _launches(pyramid: Pyramid, most_steps: int, tiled_step: int, tile: int) -> tuple[tuple[int, int, int], ...]:
    """(first level, steps, tiles) for each launch, counting the tiles of the level `tiled_step` after the first.

    A step from an odd extent has to start a launch.
    """
    launches: list[tuple[int, int, int]] = []
    for level in range(pyramid.last_level):
        nests = all(extent == 1 or extent % 2 == 0 for extent in pyramid.extent(level))
        if launches and nests and launches[-1][1] < most_steps:
            first, steps, tiles = launches.pop()
            launches.append((first, steps + 1, tiles))
        else:
            rows, columns = (-(-extent // tile) for extent in pyramid.extent(level + tiled_step))
            launches.append((level, 1, pyramid.layers * rows * columns))
    return tuple(launches)
