"""Mip pyramids: their layout, building one from a texture, and taking a gradient back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from any3d.mesh.inputs import MAX_EXTENT, is_narrow
from any3d.op import Op, floats, op, output
from any3d.op.arguments import FLOATS, check_limit, check_tensor, integer, shape_error
from any3d.runtime import Program, allocator
from any3d.runtime.binding import Kernel
from any3d.runtime.memory import carve, contiguous_strides

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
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
    def first_level(self) -> dict[str, int]:
        """As kernels take it."""
        return {"width": self.width, "height": self.height, "layers": self.layers}

    @property
    def mip_floats(self) -> int:
        """The size of the buffer that holds the levels after the first."""
        return self.channels * self.layers * sum(math.prod(self.extent(level + 1)) for level in range(self.last_level))

    @property
    def all_floats(self) -> int:
        return self.channels * self.layers * self.height * self.width + self.mip_floats


@dataclass(frozen=True, eq=False)
class Mip:
    """A texture's mip levels, built once by `build_mip`."""

    texture_shape: torch.Size
    last_level: int
    texels: Tensor


def build_mip(tex: Tensor, max_mip_level: int | None = None, cube_mode: bool = False) -> Mip:
    """Build the mip levels of a texture that does not change, for the `mip` argument of `texture`.

    Each level halves both extents, rounding down, until they are 1. A texel is the mean of the area that it covers.
    """
    max_level = read_max_level("build_mip", max_mip_level)
    texels = BuildMip.call(tex, bool(cube_mode), max_level)
    return Mip(tex.shape, lay_out("build_mip", tex.shape, cube_mode, max_level).last_level, texels)


@op("build_mip", tex=floats("*texture"), cube=bool, max_level=int, returns={"mips": output("mip_floats")})
class BuildMip(Op):
    def measure(self) -> None:
        self.pyramid = lay_out(self.name, self.texture, self.cube, self.max_level)
        self.mip_floats = self.pyramid.mip_floats

    def plan(self) -> None:
        self.build = plan_levels(self.pyramid, self.device)

    def forward(self, tex: Tensor, mips: Tensor) -> None:
        self.build(tex, mips)


def plan_levels(pyramid: Pyramid, device: torch.device) -> Callable[..., None]:
    """What builds the levels, given the texture and their buffer."""
    kernel, parts = _kernel("mip_forward", pyramid, device), list(_launches(pyramid, _TILE.bit_length(), 1, _TILE))
    top_steps = parts.pop()[1] if len(parts) > 1 and parts[-1][2] == pyramid.layers else 0
    launches = [
        kernel.bind(
            tiles * kernel.block,
            **pyramid.first_level,
            source=source,
            steps=steps,
            top_steps=top_steps if source == parts[-1][0] else 0,
        )
        for source, steps, tiles in parts
    ]
    new_counts = allocator((pyramid.layers,), torch.int32, device, zeroed=True) if top_steps else lambda: None

    def build(tex: Tensor, mips: Tensor) -> None:
        done = new_counts()
        for launch in launches:
            launch(tex, mips, done)

    return build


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


class TexelGradients:
    """The gradients of a texture and of `mip_floats` of its levels, which lie in one buffer in that order."""

    def __init__(
        self, shape: Size, pyramid: Pyramid, mip_floats: int, levels_follow: bool, device: torch.device
    ) -> None:
        self._layout = tuple(shape), contiguous_strides(shape), 0
        self.new = allocator((shape.numel() + mip_floats,), torch.float32, device, zeroed=True)
        self._folds = [
            _kernel("mip_backward", pyramid, device).bind(quads, **pyramid.first_level, target=target, steps=steps)
            for target, steps, quads in (_launches(pyramid, pyramid.last_level, 0, 2)[::-1] if levels_follow else ())
        ]

    def of_texture(self, buffer: Tensor) -> Tensor:
        """Levels that follow from the texture add their gradient to its own."""
        for fold in self._folds:
            fold(buffer)
        return carve(buffer, *self._layout)


def _kernel(name: str, pyramid: Pyramid, device: torch.device) -> Kernel:
    return _KERNELS.kernel(name, device, CHANNELS=pyramid.channels, NARROW=is_narrow(pyramid.all_floats))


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
