"""The open edges of a surface, and the chains and loops that they form."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.hash_set import empty_hash_set
from any3d.primitives.union_find import new_forest, number_sets
from any3d.runtime import Program, empty, empty_like, zeros
from any3d.surface.inputs import FACES
from any3d.surface.pair_edges import OPEN_EDGE, pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


class Boundaries(NamedTuple):
    ends: Tensor
    """int32 [open edges, 2]: where each starts and ends, as its face runs. They are in the order of `edges`."""
    neighbours: Tensor
    """int32 [open edges, 2]: the open edge that is joined to each at its start and at its end, or -1."""
    chains: Tensor
    """int32 [open edges]: the chain of neighbours to which each belongs, numbered by their first edges."""
    is_loop: Tensor
    """[chains]: whether the chain returns to the vertex at which it starts."""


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
        "neighbours": output("?open 2", torch.int32),
        "chains": output("?open", torch.int32),
        "is_loop": output("?chains", torch.bool),
    },
)
class FindBoundaries(Op):
    def forward(self, faces: Tensor) -> dict[str, Tensor]:
        partners, launch = pair_edges(faces).view(-1), _KERNELS.launch
        half_edges = (partners == OPEN_EDGE).nonzero().view(-1)
        count, keys = len(half_edges), empty_like(half_edges, self.device)
        launch("boundaries_keys", count, faces, half_edges, keys, count)

        ends, neighbours = (empty(count, 2, dtype=torch.int32, device=self.device) for _ in range(2))
        vertices, bits = empty_hash_set(2 * count, self.device)
        meetings = vertices, bits, zeros(2 << bits, dtype=torch.int32, device=self.device)
        forest = new_forest(count, self.device)
        launch("boundaries_meet", count, keys.sort().values, ends, *meetings, count)
        launch("boundaries_block", len(partners), faces, partners, *meetings, len(partners))
        launch("boundaries_join", 2 * count, ends, *meetings, neighbours, forest, 2 * count)

        chains, is_first = number_sets(forest)
        is_loop = is_first.new_ones(int(is_first.sum()))
        first_loose = chains.new_full(is_loop.shape, -1)
        launch("boundaries_loops", 2 * count, ends, neighbours, chains, first_loose, is_loop, 2 * count)
        return {"ends": ends, "neighbours": neighbours, "chains": chains, "is_loop": is_loop}
