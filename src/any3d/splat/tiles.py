"""Each tile's splats, sorted front to back."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, floats, indices, op, output
from any3d.op.arguments import INT32_MAX, check_limit, shape_error
from any3d.primitives.lists import AppendedLists
from any3d.runtime import Program
from any3d.splat.project import Splats

TILE = 16

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_MOST_FOR_ONE_BLOCK = 2**15
_CACHE_LINE, _MOST_SPREAD_TILES = 16, 2**15  # in words; the cursors then take 4 MB at most
_NO_LIMIT = 2**62


class TileLists(NamedTuple):
    ranges: Tensor
    """(start, end) in `keys` for each tile of each image, row by row. More may follow."""
    keys: Tensor
    """int64, with a splat's flat index in the low 32 bits."""
    tile_size: int
    columns: int
    rows: int


def list_tiles(splats: Splats, width: int, height: int, inria: bool, jitter: Tensor | None) -> TileLists:
    """Reads one record back from the device: the list's length, and that of its longest tile."""
    ranges, keys = ListTiles.call(*splats, jitter, width, height, inria)
    return TileLists(ranges, keys, TILE, -(-width // TILE), -(-height // TILE))


def list_tiles_within(
    splats: Splats, width: int, height: int, inria: bool, jitter: Tensor | None, capacity: int
) -> TileLists:
    """It reads nothing back. If the keys do not fit, every tile is marked, and `Blend` draws it as NaN."""
    ranges, keys = ListTilesWithin.call(*splats, jitter, width, height, inria, capacity)
    return TileLists(ranges, keys, TILE, -(-width // TILE), -(-height // TILE))


def sorts_quickly(longest: int, entries: int) -> bool:
    return longest <= _most_for_one_block(entries)


def _most_for_one_block(entries: int) -> int:
    """A tile that holds much of a large scene would keep one block busy long after the rest. There are few such."""
    return max(_MOST_FOR_ONE_BLOCK, entries // 256)


def check_lists(op: Op, images: int) -> None:
    """For an op that takes the parts of a `TileLists`, and has a width and a height."""
    if op.tile_size < 1 or op.columns * op.tile_size < op.width or op.rows * op.tile_size < op.height:
        grid = f"{op.columns} x {op.rows} of {op.tile_size}"
        raise ValueError(f"{op.name}: the tiles must cover {op.width} x {op.height} pixels, got {grid}")
    if math.prod(op.shapes["ranges"]) < 2 * (tiles := images * op.columns * op.rows):
        raise shape_error(op.name, "ranges", f"[{tiles}, 2]", op.shapes["ranges"])


def spread_of(op: Op, images: int) -> int:
    """For the same ops, the `spread` of turns.h. It is 0 for lists that were not made here."""
    tiles = images * op.columns * op.rows
    return _CACHE_LINE if op.shapes["ranges"] == (tiles * (2 + _CACHE_LINE) + 2,) else 0


_INPUTS: dict[str, Any] = {
    "radii": indices("*scenes cameras N 2"),
    "means2d": floats("*scenes cameras N 2"),
    "depths": floats("*scenes cameras N"),
    "shapes": floats("*scenes cameras N 4"),
    "colors": floats("*scenes cameras N channels").optional,
    "jitter": floats("").optional,  # how far a pixel's sample may lie from its centre
    "width": int,
    "height": int,
    "inria": bool,
}
_RANGES = output("bounds", torch.int64)


@op("list_tiles", **_INPUTS, returns={"ranges": _RANGES, "keys": output("?entries", torch.int64)})
class ListTiles(Op):
    capacity = _NO_LIMIT

    def measure(self) -> None:
        self.columns, self.rows = -(-self.width // TILE), -(-self.height // TILE)
        images = math.prod(self.scenes) * self.cameras
        self.splats, self.tiles = images * self.N, images * self.columns * self.rows
        check_limit(self.name, "the number of splats", self.splats, INT32_MAX)
        check_limit(self.name, "the number of 16 x 16 tiles in all images", self.tiles, INT32_MAX)
        self.spread = _CACHE_LINE if self.tiles <= _MOST_SPREAD_TILES else 0
        self.bounds = self.tiles * (2 + self.spread) + 2

    def plan(self) -> None:
        visit, sort = (_KERNELS.kernel(name, self.device) for name in ("tiles_visit", "tiles_sort"))
        sizes = {"splats": self.splats, "per_image": self.N, "channels": self.shapes.get("colors", [0])[-1]}
        sizes |= {"tiles": self.tiles, "spread": self.spread, "capacity": self.capacity}
        self.visit = visit.bind(self.splats, **sizes, columns=self.columns, rows=self.rows, inria=self.inria)
        self.sort = sort.bind(self.tiles * sort.block, tiles=self.tiles, spread=self.spread)
        self.lists = AppendedLists(self.tiles, self.device, self.spread)

    def forward(
        self,
        radii: Tensor,
        means2d: Tensor,
        depths: Tensor,
        shapes: Tensor,
        colors: Tensor | None,
        jitter: Tensor | None,
    ) -> dict[str, Tensor]:
        visit = functools.partial(self.visit, radii, means2d, depths, shapes, colors, jitter)
        ranges, keys, longest = self.lists.fill(visit, torch.int64)
        if longest:
            most = _most_for_one_block(keys.numel())
            self.sort(ranges, keys, most, keys.numel())
            if longest > most:
                pairs = ranges[: 2 * self.tiles].view(-1, 2)
                for start, end in pairs[pairs[:, 1] - pairs[:, 0] > most].tolist():
                    keys[start:end] = keys[start:end].sort().values
        return {"ranges": ranges, "keys": keys}


@op("list_tiles_within", **_INPUTS, capacity=int, returns={"ranges": _RANGES, "keys": output("capacity", torch.int64)})
class ListTilesWithin(ListTiles):
    def measure(self) -> None:
        super().measure()
        if self.capacity < 1:
            raise ValueError(f"{self.name}: capacity must be at least 1, got {self.capacity}")

    def forward(  # type: ignore[override]
        self,
        radii: Tensor,
        means2d: Tensor,
        depths: Tensor,
        shapes: Tensor,
        colors: Tensor | None,
        jitter: Tensor | None,
        keys: Tensor,
    ) -> dict[str, Tensor]:
        visit = functools.partial(self.visit, radii, means2d, depths, shapes, colors, jitter)
        visit(ranges := self.lists.reserve(visit), keys)
        self.sort(ranges, keys, _NO_LIMIT, self.capacity)
        return {"ranges": ranges}
