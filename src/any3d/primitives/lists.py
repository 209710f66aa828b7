"""Lists whose lengths are only known once they have been counted: count, scan, and fill.

One kernel does both the counting and the filling, so that the two cannot disagree about a borderline item. It counts
where its pointers to the lists are null.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from any3d.runtime import Program, allocator, empty

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


class OrderedLists:
    """A list for each of `owners`, end to end in their order, as the `starts` of segments.py.

    The kernel writes an owner's count into `starts[1 + owner]`, and later fills its list from `starts[owner]` on.
    """

    def __init__(self, owners: int, device: torch.device) -> None:
        self._new_starts = allocator((owners + 1,), torch.int64, device, zeroed=1)

    def count(self, visit: Callable[[Tensor], None]) -> Tensor:
        """The starts. This reads nothing back, for a kernel that shares out the items and needs no list of them."""
        visit(starts := self._new_starts())
        return starts.cumsum_(0)

    def fill(self, visit: Callable[..., None], *dtypes: torch.dtype) -> tuple[Tensor, ...]:
        """The starts, and then a list of each dtype. `visit` takes those. The total is read back from the device."""
        starts = self.count(lambda starts: visit(starts, *[None] * len(dtypes)))
        total = int(starts[-1])
        lists = [empty(total, dtype=dtype, device=starts.device) for dtype in dtypes]
        if total:
            visit(starts, *lists)
        return starts, *lists


class AppendedLists:
    """A list for each of `owners`, to which any thread may append. Neither they nor their items are in any order.

    `ranges` starts with a (start, end) pair for each owner, and ends with the total and the longest length. The kernel
    adds 1 to an owner's cursor atomically. When it fills, it also writes its item where that cursor was.

    Args:
        spread: With 0, a cursor is its pair's end. Otherwise the cursors follow the pairs, so many words apart. That is
            for few owners with many items, since a GPU serves the atomics on one cache line in turn.
    """

    def __init__(self, owners: int, device: torch.device, spread: int = 0) -> None:
        self._new_ranges = allocator((owners * (2 + spread) + 2,), torch.int64, device, zeroed=True)
        self._reserve = _KERNELS.kernel("lists_reserve", device).bind(owners, owners=owners, spread=spread)
        self._device = device

    def reserve(self, visit: Callable[[Tensor, Tensor | None], None]) -> Tensor:
        """The ranges, before any is filled. This reads nothing back."""
        visit(ranges := self._new_ranges(), None)
        self._reserve(ranges)
        return ranges

    def fill(self, visit: Callable[[Tensor, Tensor | None], None], dtype: torch.dtype) -> tuple[Tensor, Tensor, int]:
        """The ranges, the items, and the longest length. That and the total are read back from the device."""
        ranges = self.reserve(visit)
        total, longest = ranges[-2:].tolist()
        items = empty(total, dtype=dtype, device=self._device)
        if total:
            visit(ranges, items)
        return ranges, items, longest
