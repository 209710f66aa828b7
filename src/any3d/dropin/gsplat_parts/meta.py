"""The `meta` that `gsplat.rasterization` returns."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from any3d.dropin.gsplat_parts import intersections
from any3d.dropin.gsplat_parts.packing import Packing
from any3d.op.arguments import integer
from any3d.splat import Splats

_IDS = "batch_ids", "camera_ids", "gaussian_ids"
_LISTS = "tiles_per_gauss", "isect_ids", "flatten_ids"
_COMPUTED = *_IDS, "radii", "means2d", "depths", *_LISTS, "isect_offsets"


def _completing(method: Any) -> Callable[..., Any]:
    """A dict method that needs every entry."""

    @functools.wraps(method)
    def wrapper(self: "Meta", *arguments: Any) -> Any:
        for key in list(self._pending):
            self[key]
        return method(self, *arguments)

    return wrapper


class Meta(dict[str, Any]):
    """A dict whose tensors are made when they are first read, since rendering itself needs few of them."""

    def __init__(
        self,
        op: str,
        known: dict[str, Any],
        own: Splats,
        drawn: Splats,
        packing: Packing | None,
        sizes: tuple[int, int, int],
        parts: dict[str, Callable[[], Tensor]],
    ) -> None:
        """`own` is this rank's splats, and `drawn` those that it blended: the same, unless rendering is distributed.

        `sizes` is the width, the height and the tile size. `parts` gives the entries that depend on the kind of splat.
        """
        (width, height, tile_size), (*batch, cameras, _) = sizes, drawn.depths.shape
        if integer(op, "tile_size", tile_size) < 1:
            raise ValueError(f"{op}: tile_size must be at least 1, got {tile_size}")
        self._grid = tile_size, -(-width // tile_size), -(-height // tile_size)
        super().__init__(known, width=width, height=height, tile_size=tile_size, n_cameras=cameras)
        self.update(n_batches=torch.Size(batch).numel(), tile_width=self._grid[1], tile_height=self._grid[2])
        self._own, self._drawn, self._packing, self._parts = own, drawn, packing, parts
        self._pending = dict.fromkeys((*_COMPUTED, *parts))
        for key in known:
            self._pending.pop(key, None)
        self._grad_enabled = torch.is_grad_enabled()

    def __missing__(self, key: str) -> Any:
        if key not in self._pending:
            raise KeyError(key)
        with torch.set_grad_enabled(self._grad_enabled):
            self[key] = self._compute(key)
        del self._pending[key]
        return self[key]

    def _compute(self, key: str) -> Any:
        if key in _IDS:
            return getattr(self._packing, key)() if self._packing else None
        if key in _LISTS:
            return self._lists[_LISTS.index(key)]
        if key == "isect_offsets":
            images, (_, columns, rows) = self._drawn.depths.shape[:-1], self._grid
            return intersections.tile_offsets(self._lists[1], images.numel(), columns, rows).view(
                *images, rows, columns
            )
        value = self._parts[key]().contiguous() if key in self._parts else getattr(self._own, key)
        return self._packing.pack(value) if self._packing else value

    @functools.cached_property
    def _lists(self) -> tuple[Tensor, Tensor, Tensor]:
        radii, means2d, depths, _, _ = self._drawn
        if self._packing is None:
            return intersections.intersect(means2d, radii, depths, None, *self._grid)
        packing = self._packing if self._drawn is self._own else Packing(radii)
        means2d, radii, depths = map(packing.pack, (means2d, radii, depths))
        return intersections.intersect(means2d, radii, depths, packing.image_ids(), *self._grid)

    def __contains__(self, key: object) -> bool:
        return key in self._pending or super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __reduce__(self) -> Any:
        return dict, (dict(self.items()),)

    keys, values, items = map(_completing, (dict.keys, dict.values, dict.items))
    copy, pop, __delitem__ = map(_completing, (dict.copy, dict.pop, dict.__delitem__))
    __len__, __repr__ = map(_completing, (dict.__len__, dict.__repr__))
