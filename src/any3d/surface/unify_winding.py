"""Winding neighbouring faces the same way."""

import itertools
from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.union_find import new_forest
from any3d.runtime import Program, zeros
from any3d.surface.inputs import FACES
from any3d.surface.pair_edges import pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def unify_winding(faces: Tensor) -> Tensor:
    """int32 [faces, 3], with each of the `components` wound like its first face. Turning swaps corners 1 and 2.

    It does not look for the outside. A one-sided part, such as a Möbius strip, keeps a seam where its faces disagree.
    """
    return UnifyWinding.call(faces)


@op("unify_winding", faces=FACES, returns={"out": output("face_count 3", torch.int32)})
class UnifyWinding(Op):
    def forward(self, faces: Tensor, out: Tensor) -> None:
        count, partners = len(faces), pair_edges(faces)
        forest = new_forest(count, self.device)
        picks, last_busy = zeros(count + 1, dtype=torch.int32, device=self.device).split([count, 1])
        for number in itertools.count(1):  # each round at least halves the number of groups
            _KERNELS.launch("unify_winding_pick", 3 * count, partners, forest, picks, 3 * count)
            _KERNELS.launch("unify_winding_join", count, faces, partners, forest, picks, last_busy, number, count)
            if int(last_busy) < number:
                break
        _KERNELS.launch("unify_winding_turn", count, faces, forest, out, count)
