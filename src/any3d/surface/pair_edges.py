"""Which faces meet at each edge."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.edge_table import EdgeTables, table_sizes
from any3d.runtime import Program
from any3d.surface.inputs import FACES, check_faces

OPEN_EDGE, CROWDED_EDGE, NO_EDGE = -1, -2, -3

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def pair_edges(faces: Tensor) -> Tensor:
    """int32 [faces, 3]: for each half-edge, the other one that joins the same two vertices, in either direction.

    Half-edge 3f + i lies opposite corner i of face f. An edge with one face has -1, and one with more than two has -2.
    A face that repeats a vertex has -3 throughout, and is no other face's neighbour.
    """
    return PairEdges.call(faces)


def half_edge_ends(faces: Tensor, half_edges: Tensor) -> Tensor:
    """[half-edges, 2]: the vertices at which each starts and ends."""
    corners = (half_edges[:, None] + torch.arange(1, 3, device=faces.device)) % 3
    return faces[half_edges[:, None] // 3, corners]


@op("pair_edges", faces=FACES, returns={"partners": output("face_count 3", torch.int32)})
class PairEdges(Op):
    def forward(self, faces: Tensor, partners: Tensor) -> None:
        check_faces(self.name, faces)
        table, count = EdgeTables(len(faces), self.device).build(faces), faces.numel()
        _KERNELS.launch(self.name, count, faces, table, partners, count, table_sizes(len(faces))[0])
