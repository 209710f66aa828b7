"""What hangs together across edges of exactly two faces: the parts of a surface, and the fans round its vertices."""

import math
from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.union_find import new_forest, number_sets
from any3d.runtime import Program
from any3d.surface.inputs import FACES, VERTICES, Surface, check_faces, check_number
from any3d.surface.normals import face_crosses, unit
from any3d.surface.pair_edges import NO_EDGE, pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_FANS = {"sources": output("?fans", torch.int32), "split": output("face_count 3", torch.int32)}


def components(faces: Tensor) -> Tensor:
    """int32 [faces]: the part of each face, numbered from 0 in the order of the parts' first faces.

    Faces hang together only across an edge that has exactly two.
    """
    return Components.call(faces)


def split_non_manifold(vertices: Tensor, faces: Tensor) -> Surface:
    """Gives each fan of faces round a vertex its own copy of it, which parts the sheets at crowded edges and bow-ties.

    The faces keep their order and their places in space. Vertices are numbered by their first corners, and unused
    ones go.
    """
    sources, faces = SplitNonManifold.call(vertices, faces)
    return Surface(vertices.index_select(0, sources), faces)


def split_creases(vertices: Tensor, faces: Tensor, angle: float = math.pi / 3) -> Surface:
    """`split_non_manifold`, which also cuts each edge whose faces' normals are more than `angle` radians apart.

    `vertex_normals` of the result are smooth except at those edges.
    """
    sources, faces = SplitCreases.call(vertices, faces, float(angle))
    return Surface(vertices.index_select(0, sources), faces)


def label_parts(partners: Tensor) -> tuple[Tensor, Tensor]:
    """`components` and a mask of their first faces, from a result of `pair_edges` that may have further cuts."""
    forest = new_forest(len(partners), partners.device)
    _KERNELS.launch("components", partners.numel(), partners, forest, partners.numel())
    return number_sets(forest)


def fans_of(faces: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
    """Likewise, the fan of each corner, as [faces, 3], and the first corner of each fan."""
    forest = new_forest(faces.numel(), faces.device)
    _KERNELS.launch("split_non_manifold", faces.numel(), faces, partners, forest, faces.numel())
    fans, is_first = number_sets(forest)
    return fans.view(-1, 3), is_first.nonzero()[:, 0]


@op("components", faces=FACES, returns={"parts": output("face_count", torch.int32)})
class Components(Op):
    def forward(self, faces: Tensor) -> dict[str, Tensor]:
        return {"parts": label_parts(pair_edges(faces))[0]}


@op("split_non_manifold", vertices=VERTICES, faces=FACES, returns=_FANS)
class SplitNonManifold(Op):
    def forward(self, vertices: Tensor, faces: Tensor) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        fans, firsts = fans_of(faces, pair_edges(faces))
        return {"sources": faces.view(-1)[firsts], "split": fans}


@op("split_creases", vertices=VERTICES, faces=FACES, angle=float, returns=_FANS)
class SplitCreases(Op):
    def forward(self, vertices: Tensor, faces: Tensor, angle: float) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        check_number(self.name, "angle", angle, 0, math.pi)
        partners, normals = pair_edges(faces), unit(face_crosses(vertices.detach(), faces))
        for side in partners.T:
            beyond = normals.index_select(0, side.clamp(min=0) // 3)
            side.masked_fill_((beyond - normals).norm(dim=1) > 2 * math.sin(angle / 2) + 1e-6, NO_EDGE)
        fans, firsts = fans_of(faces, partners)
        return {"sources": faces.view(-1)[firsts], "split": fans}
