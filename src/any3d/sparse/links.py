"""One direction of a neighbour map, in the forms that the ops read."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.primitives.lists import OrderedLists
from any3d.runtime import Program, empty

SEGMENT_ROWS = 1024

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))


class Tiles(NamedTuple):
    """The rows in tiles of like ones, each with only the taps that it uses. links.hip has the layout."""

    order: Tensor
    sources: Tensor
    taps: Tensor
    counts: Tensor


class Pairs(NamedTuple):
    """Every (source, target) of rows, by tap and then by target."""

    sources: Tensor
    targets: Tensor
    starts: Tensor
    """Where each segment of SEGMENT_ROWS targets starts, for one tap after another, and then the end."""
    segments_per_tap: int


class Links:
    """For each of `rows` targets and each tap, the source row that lies there.

    `find(sort_keys)` gives the [taps, rows] table of them. It is quick to make and large, so it is not kept.
    """

    def __init__(self, rows: int, taps: int, device: torch.device, find: Callable[[Tensor | None], Tensor]) -> None:
        self.rows, self.taps, self.device, self.find = rows, taps, device, find
        self._tiles: dict[int, Tiles] = {}

    def tiles(self, tile_rows: int) -> Tiles:
        if tile_rows not in self._tiles:
            count = -(-self.rows // tile_rows)
            sort_keys = self._integers(self.rows)
            table = self.find(sort_keys)
            order = sort_keys.argsort()
            lists = self._integers(count, self.taps, tile_rows), self._integers(count, self.taps), self._integers(count)
            kernel = _PROGRAM.kernel("links_tile", self.device)
            kernel.launch_unchecked(
                count * kernel.wave, table, order, *lists, rows=self.rows, taps=self.taps, tile_rows=tile_rows
            )
            self._tiles[tile_rows] = Tiles(order, *lists)
        return self._tiles[tile_rows]

    @functools.cached_property
    def pairs(self) -> Pairs:
        table, segments = self.find(None), -(-self.rows // SEGMENT_ROWS)
        kernel = _PROGRAM.kernel("links_pair", self.device)
        sizes = {"rows": self.rows, "taps": self.taps, "segments_per_tap": segments, "segment_rows": SEGMENT_ROWS}
        visit = functools.partial(kernel.bind(self.taps * segments * kernel.wave, **sizes), table)
        starts, sources, targets = OrderedLists(self.taps * segments, self.device).fill(visit, torch.int32, torch.int32)
        return Pairs(sources, targets, starts, segments)

    def spans(self, first: int = 0, end: int | None = None) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each tap with its sources and targets, for the targets from `first` to `end`, which are whole segments."""
        sources, targets, _, segments = self.pairs
        last = segments if end is None else min(end // SEGMENT_ROWS, segments)
        for tap in range(self.taps):
            start, stop = self._starts[tap * segments + first // SEGMENT_ROWS], self._starts[tap * segments + last]
            if start < stop:
                yield tap, sources[start:stop], targets[start:stop]

    @functools.cached_property
    def _starts(self) -> list[int]:
        return self.pairs.starts.tolist()

    def _integers(self, *shape: int) -> Tensor:
        return empty(*shape, dtype=torch.int32, device=self.device)
