"""What hangs together across edges of exactly two faces: the parts of a surface, and the fans round its vertices."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.union_find import new_forest, number_sets
from any3d.runtime import Program
from any3d.surface.inputs import FACES, VERTICES, Surface, check_faces
from any3d.surface.pair_edges import pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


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


def label_parts(partners: Tensor) -> Tensor:
    """`components`, from the result of `pair_edges`, in which a caller may have cut further edges."""
    forest = new_forest(len(partners), partners.device)
    _KERNELS.launch("components", partners.numel(), partners, forest, partners.numel())
    return number_sets(forest)[0]


@op("components", faces=FACES, returns={"parts": output("face_count", torch.int32)})
class Components(Op):
    def forward(self, faces: Tensor) -> dict[str, Tensor]:
        return {"parts": label_parts(pair_edges(faces))}


@op(
    "split_non_manifold",
    vertices=VERTICES,
    faces=FACES,
    returns={"sources": output("?fans", torch.int32), "split": output("face_count 3", torch.int32)},
)
class SplitNonManifold(Op):
    def forward(self, vertices: Tensor, faces: Tensor) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        corners = faces.numel()
        forest = new_forest(corners, self.device)
        _KERNELS.launch(self.name, corners, faces, pair_edges(faces), forest, corners)
        fans, is_first = number_sets(forest)
        return {"sources": faces.view(-1)[is_first], "split": fans.view(-1, 3)}
