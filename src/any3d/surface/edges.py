"""The list of a surface's edges."""

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.surface.inputs import FACES, check_faces


def edges(faces: Tensor) -> tuple[Tensor, Tensor]:
    """Each edge once, as int32 [edges, 2] sorted by its lower and then its higher vertex, and its number of faces."""
    return Edges.call(faces)


def edge_keys(starts: Tensor, ends: Tensor) -> Tensor:
    """One int64 for each edge, whichever way it runs. They sort as `edges` does."""
    return starts.minimum(ends).long() << 32 | starts.maximum(ends)


@op("edges", faces=FACES, returns={"ends": output("?edges 2", torch.int32), "uses": output("?edges", torch.int32)})
class Edges(Op):
    def forward(self, faces: Tensor) -> dict[str, Tensor]:
        check_faces(self.name, faces)
        keys, uses = edge_keys(faces, faces.roll(1, 1)).unique(return_counts=True)
        return {"ends": torch.stack([keys >> 32, keys & 0xFFFFFFFF], 1).int(), "uses": uses.int()}
