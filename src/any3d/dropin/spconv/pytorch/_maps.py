"""The neighbour maps that travel with a tensor, in its `indice_dict`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from any3d.sparse import Neighbours, Sites


class Level:
    """What is known about one set of coordinates, shared by all the tensors that came from one another on it.

    A program may replace or overwrite `indices` at any time, so the coordinates are compared on each use.
    """

    def __init__(self, sites: Sites | None = None) -> None:
        self._sites = sites
        self._maps: dict[Any, tuple[Neighbours, Level | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Level, ()  # a cache is not worth storing

    def sites(self, indices: Tensor, shape: list[int], batch_size: int) -> Sites:
        if self._sites is None or not self._sites.matches(indices, shape, batch_size):
            self._sites, self._maps = None, {}  # free the old ones first
            self._sites = Sites(indices, shape, batch_size)
        return self._sites

    def sites_with(self, make: Callable[..., Neighbours], *window: tuple[int, ...]) -> Sites | None:
        """The sites as they last were, if this map of them is at hand. The caller has to compare the coordinates."""
        return self._sites if (self._sites, make, window) in self._maps else None

    def map(
        self, sites: Sites, make: Callable[..., Neighbours], *window: tuple[int, ...]
    ) -> tuple[Neighbours, "Level"]:
        """`make(sites, *window)` and the level of its output. `sites` is what `sites` or `sites_with` just gave."""
        key = sites, make, window
        if (found := self._maps.get(key)) is None:
            neighbours = make(sites, *window)
            # No reference to itself, so that its memory is freed with the last tensor and not by the cycle collector.
            found = self._maps[key] = neighbours, None if neighbours.target is sites else Level(neighbours.target)
        return found[0], found[1] or self


class IndiceDict(dict[str, "IndiceData"]):
    def __init__(self, entries: Any = (), level: Level | None = None) -> None:
        super().__init__(entries)
        self.level = level or Level()

    def copy(self) -> "IndiceDict":
        return IndiceDict(self, self.level)


class IndiceData(NamedTuple):
    """What a layer leaves under its `indice_key`."""

    neighbours: Neighbours
    level: Level
    """That of the layer's input."""
    is_transposed: bool

    @property
    def is_subm(self) -> bool:
        return self.neighbours.source is self.neighbours.target

    @property
    def indices(self) -> Tensor:
        return self.neighbours.source.indices.clone()

    @property
    def out_indices(self) -> Tensor:
        return self.neighbours.target.indices.clone()

    @property
    def spatial_shape(self) -> list[int]:
        return list(self.neighbours.source.shape)

    @property
    def out_spatial_shape(self) -> list[int]:
        return list(self.neighbours.target.shape)

    @property
    def ksize(self) -> list[int]:
        return list(self.neighbours.window.size)
