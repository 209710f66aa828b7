"""Which triangles share each edge."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.autograd import untraced
from any3d.mesh.inputs import count_triangles, triangles
from any3d.runtime import Program, clear, empty

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))


class Topology(NamedTuple):
    """A mesh's edge table, built once by `build_topology`. topology.h describes it."""

    triangles: int
    buckets: int
    table: Tensor


@untraced
def build_topology(tri: Tensor) -> Topology:
    """Index the edges of a mesh whose triangles do not change, for the `topology` argument of `antialias`."""
    tri = triangles("build_topology", tri, None)
    return index_edges(tri, count_triangles("build_topology", tri.shape), tri.device)


def index_edges(tri: Tensor, count: int, device: torch.device) -> Topology:
    """`build_topology` for triangles that have been checked."""
    buckets, length = table_sizes(count)
    table = empty(length, dtype=torch.int32, device=device)
    clear(table, 4 * buckets, device)
    _PROGRAM.kernel("build_topology", device).launch_unchecked(3 * count, tri, table, count, buckets)
    return Topology(count, buckets, table)


def table_sizes(triangles: int) -> tuple[int, int]:
    """The number of buckets, and the length of the table, which has a link for each half-edge after them."""
    return 3 * triangles + 1, 6 * triangles + 1
