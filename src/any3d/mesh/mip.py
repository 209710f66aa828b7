"""Mip pyramids: their layout, building one from a texture, and taking a gradient back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from any3d.arguments import FLOATS, check_limit, check_tensor, floats, integer, shape_error
from any3d.autograd import untraced
from any3d.mesh.inputs import MAX_EXTENT
from any3d.runtime import Kernel, Program, empty, planner

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_TILE = 16
_ANY_LEVEL = MAX_EXTENT.bit_length()


class Pyramid(NamedTuple):
    """The shape of a texture and its mip levels, which pyramid.h lays out."""

    width: int
    height: int
    layers: int
    last_level: int
    channels: int

    def extent(self, level: int) -> tuple[int, int]:
        """(height, width)"""
        return max(self.height // 2**level, 1), max(self.width // 2**level, 1)

    @property
    def mip_floats(self) -> int:
        """The size of the buffer that holds the levels after the first."""
        return self.channels * self.layers * sum(math.prod(self.extent(level + 1)) for level in range(self.last_level))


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
    tex = floats("build_mip", "tex", tex)
    pyramid = lay_out("build_mip", tex.shape, cube_mode, read_max_level("build_mip", max_mip_level))
    return Mip(tex.shape, pyramid.last_level, mip_forward(tex, plan_mips(tex.device, pyramid)))


def read_max_level(op: str, max_mip_level: Any) -> int:
    if max_mip_level is None:
        return _ANY_LEVEL
    if isinstance(max_mip_level, float) and math.isfinite(max_mip_level):  # as math.log2 of a size gives
        max_mip_level = int(max_mip_level)
    if integer(op, "max_mip_level", max_mip_level) < 0:
        raise ValueError(f"{op}: max_mip_level must be None or at least 0, got {max_mip_level}")
    return int(max_mip_level)


def lay_out(op: str, tex: Size, cube: bool, max_level: int) -> Pyramid:
    if cube and (len(tex) != 5 or tex[1] != 6 or tex[2] != tex[3] or 0 in tex[1:]):
        raise shape_error(op, "tex", "[batch, 6, size, size, channels] as a cube map, and not be empty", tex)
    if not cube and (len(tex) != 4 or 0 in tex[1:]):
        raise shape_error(op, "tex", "[batch, height, width, channels] unless it is a cube map, and not be empty", tex)
    height, width, channels = tex[-3:]
    longest = max(height, width)
    check_limit(op, "the height and width of tex", longest, MAX_EXTENT)
    return Pyramid(width, height, tex[0] * (6 if cube else 1), min(_halvings(longest), max_level), channels)


def _halvings(extent: int) -> int:
    """By comparisons, which a symbolic size allows too."""
    count = 0
    while extent >= 2 ** (count + 1):
        count += 1
    return count


def pack_levels(op: str, levels: Sequence[Tensor], tex: Tensor, pyramid: Pyramid) -> Tensor | None:
    """The user's own levels in one buffer. Autograd takes its gradient back to each."""
    possible = _halvings(max(pyramid.height, pyramid.width))
    check_limit(op, "the number of levels in mip", len(levels), possible)
    flat = []
    for i, level in enumerate(levels):
        check_tensor(op, f"mip[{i}]", level, tex.device, FLOATS)
        expected = [*tex.shape[:-3], *pyramid.extent(i + 1), pyramid.channels]
        if list(level.shape) != expected:
            raise shape_error(op, f"mip[{i}]", str(expected), level)
        flat.append(level.flatten().float())
    return torch.cat(flat) if flat else None


class MipPlan(NamedTuple):
    device: torch.device
    floats: int
    forward: tuple[tuple[Kernel, int, tuple[int, ...]], ...]
    """For each launch, its kernel, threads and trailing arguments."""
    backward: tuple[tuple[Kernel, int, tuple[int, ...]], ...]


@planner
def plan_mips(device: torch.device, pyramid: Pyramid) -> MipPlan:
    size, (last_level, channels) = pyramid[:3], pyramid[3:]
    up, down = (_PROGRAM.kernel(name, device, CHANNELS=channels) for name in ("mip_forward", "mip_backward"))
    return MipPlan(
        device,
        pyramid.mip_floats,
        tuple(
            (up, tiles * up.block, (*size, source, steps))
            for source, steps, tiles in _launches(pyramid, _TILE.bit_length(), 1, _TILE)
        ),
        tuple(
            (down, quads, (*size, target, steps)) for target, steps, quads in _launches(pyramid, last_level, 0, 2)[::-1]
        ),
    )


def mip_forward(tex: Tensor, plan: MipPlan) -> Tensor:
    mips = empty(plan.floats, device=plan.device)
    for kernel, threads, sizes in plan.forward:
        kernel.launch_unchecked(threads, tex, mips, *sizes)
    return mips


def mip_backward(grad_texels: Tensor, plan: MipPlan) -> None:
    """Add the gradient of the levels to that of the texture, which comes before them in `grad_texels`."""
    for kernel, threads, sizes in plan.backward:
        kernel.launch_unchecked(threads, grad_texels, *sizes)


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
