"""Which triangles share each edge."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from any3d.mesh.inputs import triangles
from any3d.runtime import Program

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))


@dataclass(frozen=True, eq=False)
class Topology:
    """A mesh's edge table, built once by `build_topology`. topology.h describes it."""

    triangles: int
    buckets: int
    table: Tensor


def build_topology(tri: Tensor) -> Topology:
    """Index the edges of a mesh whose triangles do not change, for the `topology` argument of `antialias`."""
    tri = triangles("build_topology", tri, None)
    count = tri.shape[0]
    buckets = 3 * count + 1
    table = torch.zeros(buckets + 3 * count, dtype=torch.int32, device=tri.device)
    _PROGRAM.kernel("topology_build", tri.device).launch(3 * count, tri, table, count, buckets)
    return Topology(count, buckets, table)
