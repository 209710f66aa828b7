"""Which triangles share each edge."""

from typing import NamedTuple

import torch
from torch import Tensor

from any3d.mesh.inputs import check_mesh
from any3d.op import Op, indices, op, output
from any3d.primitives.edge_table import EdgeTables, table_sizes


class Topology(NamedTuple):
    """A mesh's edge table, built once by `build_topology`."""

    triangles: int
    buckets: int
    table: Tensor


def build_topology(tri: Tensor) -> Topology:
    """Index the edges of a mesh whose triangles do not change, for the `topology` argument of `antialias`."""
    table = BuildTopology.call(tri)
    return Topology(tri.shape[0], table_sizes(tri.shape[0])[0], table)


@op("build_topology", tri=indices("triangles 3"), returns={"table": output("length", torch.int32)})
class BuildTopology(Op):
    def measure(self) -> None:
        check_mesh(self.name, self.triangles)
        _, self.length = table_sizes(self.triangles)

    def plan(self) -> None:
        self.tables = EdgeTables(self.triangles, self.device)

    def forward(self, tri: Tensor) -> dict[str, Tensor]:
        return {"table": self.tables.build(tri)}
