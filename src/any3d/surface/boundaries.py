"""The open edges of a surface, and the chains and loops that they form."""

from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.union_find import joined_forest, number_sets
from any3d.surface.edges import edge_keys
from any3d.surface.inputs import FACES
from any3d.surface.pair_edges import CROWDED_EDGE, OPEN_EDGE, half_edge_ends, pair_edges


class Boundaries(NamedTuple):
    ends: Tensor
    """int32 [open edges, 2]: where each starts and ends, as its face runs. They are in the order of `edges`."""
    joints: Tensor
    """int32 [joints, 2]: the pairs of open edges that follow each other."""
    chains: Tensor
    """int32 [open edges]: the chain to which the joints tie each, numbered by their first edges."""
    is_loop: Tensor
    """[chains]: whether the chain has no loose end."""


def boundaries(faces: Tensor) -> Boundaries:
    """The edges that have one face.

    Two of them are joined at a vertex that has no third, and no edge of more than two faces. Holes that touch at a
    vertex therefore stay apart.
    """
    return Boundaries(*FindBoundaries.call(faces))


@op(
    "boundaries",
    faces=FACES,
    returns={
        "ends": output("?open 2", torch.int32),
        "joints": output("?joints 2", torch.int32),
        "chains": output("?open", torch.int32),
        "is_loop": output("?chains", torch.bool),
    },
)
class FindBoundaries(Op):
    def forward(self, faces: Tensor) -> dict[str, Tensor]:
        partners = pair_edges(faces).view(-1)
        unpaired = (partners < 0).nonzero()[:, 0]
        kinds, ends = partners[unpaired], half_edge_ends(faces, unpaired)
        crowded, ends = ends[kinds == CROWDED_EDGE], ends[kinds == OPEN_EDGE]
        ends = ends[edge_keys(*ends.T).argsort()]

        # A crowded edge is entered twice, so that only a vertex with two open edges and nothing else has a run of two.
        vertices, order = torch.cat([ends, crowded, crowded]).view(-1).sort(stable=True)
        lengths = vertices.unique_consecutive(return_counts=True)[1]
        pairs = (lengths.cumsum(0) - 2)[lengths == 2]
        joints = torch.stack([order[pairs], order[pairs + 1]], 1) // 2
        chains, is_first = number_sets(joined_forest(len(ends), *joints.T))

        meetings, counts = (chains[:, None].long() << 32 | ends).unique(return_counts=True)
        is_loop = is_first[is_first].index_fill_(0, meetings[counts == 1] >> 32, False)
        return {"ends": ends, "joints": joints.int(), "chains": chains, "is_loop": is_loop}
