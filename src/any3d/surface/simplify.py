"""Fewer faces for the same shape."""

import math
from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.op.arguments import integer
from any3d.primitives.lists import AppendedLists
from any3d.runtime import Program, empty
from any3d.surface.inputs import FACES, VERTICES, Surface, check_faces, check_number, core_cube
from any3d.surface.keep_faces import KeepFaces

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "simplify"
_NO_PROPOSAL = 2**63 - 1
_CHEAP_SHARE = 0.35  # of a round's proposals that may go ahead. More is faster, and strays further from the best order.
_PASSES = 3
_SAMPLE = 4096
_MOST_ROUNDS = 512
# Of the angle by which a face may turn. The second, which allows any, is for a surface that is stuck under the first.
_LEAST_COSINES = 0.2, -2.0


def simplify(vertices: Tensor, faces: Tensor, target: int, *, evenness: float = 1e-3) -> Surface:
    """Collapses edges, those that change the shape least first, until at most `target` faces are left.

    A manifold stays a manifold, and keeps its handles. Holes can close, and parts can vanish, once they are as small
    as the error. Mixed winding, open edges and edges with more than two faces are accepted. A surface that cannot get
    so small comes back with more faces, and vertices that are not finite stay, with the faces round them. The result
    repeats for the same input. It passes no gradient.

    Args:
        target: The result is within about 0.2% below it. A surface that is small enough already comes back as it is.
        evenness: From 0 to 1. More gives faces of a more even size and shape, and less follows the curvature better.
    """
    return Surface(*Simplify.call(vertices, faces, integer(_OP, "target", target), float(evenness)))


@op(
    _OP,
    vertices=VERTICES,
    faces=FACES,
    target=int,
    evenness=1e-3,
    returns={"out_vertices": output("?vertices 3"), "out_faces": output("?faces 3", torch.int32)},
)
class Simplify(Op):
    def forward(self, vertices: Tensor, faces: Tensor, target: int, evenness: float) -> dict[str, Tensor]:
        check_faces(_OP, faces, len(vertices))
        check_number(_OP, "target", target, 1)
        check_number(_OP, "evenness", evenness, 0, 1)
        if len(faces) <= target:
            return {"out_vertices": vertices.detach().clone(), "out_faces": faces.clone()}
        # A cost is a length to the fourth power, which float32 holds only near unit size. This scale is exact.
        scale = 2.0 ** -max(min(math.frexp(float(core_cube(vertices, faces)[1]))[1], 100), -100)
        work = _Collapsing(vertices.detach() * scale, faces.clone(), max(evenness, 1e-5))
        for least_cosine in _LEAST_COSINES:
            work.shrink(max(target, 4), least_cosine)  # the last tetrahedron must not vanish
        work.compact()
        return {"out_vertices": work.vertices / scale, "out_faces": work.faces}


class _Collapsing:
    """A surface in the middle of its rounds. Faces that are gone stay in the arrays until half of them are."""

    def __init__(self, vertices: Tensor, faces: Tensor, evenness: float) -> None:
        self.vertices, self.faces, self.evenness = vertices, faces, evenness
        self.quadrics = vertices.new_full((len(vertices), 10), -1)
        self.left = len(faces)

    def shrink(self, target: int, least_cosine: float) -> None:
        before = None
        for _ in range(_MOST_ROUNDS if self.left > target else 0):
            if 2 * self.left < len(self.faces):
                self.compact()
            rings = self.list_rings()
            self.left = len(rings[1]) // 3
            if self.left <= target or self.left == before:
                return
            before = self.left
            self.collapse(rings, self.left - target, least_cosine)

    def compact(self) -> None:
        a, b, c = self.faces.T
        sources, self.faces = KeepFaces.call(self.vertices, self.faces, (a != b) & (b != c) & (c != a))
        self.vertices, self.quadrics = self.vertices[sources], self.quadrics[sources]

    def list_rings(self) -> tuple[Tensor, Tensor]:
        count = len(self.faces)
        ranges, lists, _ = AppendedLists(len(self.vertices), self.faces.device).fill(
            lambda *lists: _KERNELS.launch("simplify_rings", count, self.faces, *lists, count), torch.int64
        )
        return ranges, lists

    def collapse(self, rings: tuple[Tensor, Tensor], surplus: int, least_cosine: float) -> None:
        vertices, quadrics, count, device = self.vertices, self.quadrics, len(self.vertices), self.faces.device
        slots, claims, proposals = (empty(count, dtype=torch.int64, device=device) for _ in range(3))
        targets, partners = (empty(count, dtype=torch.int32, device=device) for _ in range(2))
        kinds, cancels = (empty(count, dtype=dtype, device=device) for dtype in (torch.uint8, torch.bool))
        surface = vertices, *rings, quadrics, slots, kinds
        _KERNELS.launch("simplify_survey", count, *surface, claims, partners, self.evenness, count)
        _KERNELS.launch("simplify_propose", count, *surface, proposals, targets, least_cosine, count)
        # A collapse removes two faces, and most are proposed from both ends. The floor spares many nearly idle rounds.
        # A vanishing tetrahedron removes four, and the ceiling keeps the last ones from all vanishing at once.
        limit = _cost_limit(proposals, min(max(3 * surplus // 4, self.left // 500), (self.left - 1) // 4))
        choice = *rings, slots, proposals, targets, partners, claims
        for number in range(_PASSES):
            _KERNELS.launch("simplify_claim", count, *choice, limit, number, count)
            _KERNELS.launch("simplify_collapse", count, *choice, vertices, quadrics, cancels, number, count)
        _KERNELS.launch("simplify_faces", len(self.faces), self.faces, *rings, partners, cancels, len(self.faces))


def _cost_limit(proposals: Tensor, most: int) -> Tensor:
    """The dearest proposal that may go ahead, so that about `most` do at most. It is read off a sample."""
    stride = len(proposals) // _SAMPLE + 1
    sample = proposals[::stride].sort().values
    place = ((sample != _NO_PROPOSAL).sum(0, keepdim=True) * _CHEAP_SHARE).long()
    return sample[place.clamp_(max=max(most // stride - 1, 0))]
