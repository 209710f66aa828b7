"""Which triangles share each edge. edge_table.h describes the table."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.runtime import Program, allocator

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def table_sizes(triangles: int) -> tuple[int, int]:
    """The number of buckets, and the length of the table, which has a link for each half-edge after them."""
    return 3 * triangles + 1, 6 * triangles + 1


class EdgeTables:
    """Builds the table for any mesh with this many triangles."""

    def __init__(self, triangles: int, device: torch.device) -> None:
        buckets, length = table_sizes(triangles)
        self._new_table = allocator((length,), torch.int32, device, zeroed=buckets)
        self._insert = _KERNELS.kernel("edge_table_insert", device).bind(
            3 * triangles, triangles=triangles, buckets=buckets
        )

    def build(self, tri: Tensor) -> Tensor:
        self._insert(tri, table := self._new_table())
        return table
