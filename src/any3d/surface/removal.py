"""Removing the faces that a clean surface should not have. What stays is in order, and unused vertices go."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.runtime import Program, empty, zeros
from any3d.surface.components import components
from any3d.surface.edges import edge_keys
from any3d.surface.inputs import FACES, VERTICES, Surface, check_faces, check_number
from any3d.surface.keep_faces import keep_faces
from any3d.surface.pair_edges import CROWDED_EDGE, half_edge_ends, pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_KEEP = {"keep": output("face_count", torch.bool)}
_UNITS_OF_AREA = 2**34  # the most that cannot overflow when each of 2^28 faces adds it


def remove_duplicate_faces(vertices: Tensor, faces: Tensor) -> Surface:
    """Of the faces that have the same three indices, in any order, only the first stays."""
    return keep_faces(vertices, faces, RemoveDuplicateFaces.call(faces))


def remove_degenerate_faces(
    vertices: Tensor, faces: Tensor, min_area: float = 1e-24, min_ratio: float = 1e-12
) -> Surface:
    """Removes each face that repeats a vertex, has one that is not finite, or is too thin.

    A face is too thin if its area is below both `min_area` and `min_ratio` times the square of its longest edge.
    """
    return keep_faces(vertices, faces, RemoveDegenerateFaces.call(vertices, faces, float(min_area), float(min_ratio)))


def remove_small_parts(vertices: Tensor, faces: Tensor, min_area: float) -> Surface:
    """Removes each of the `components` whose area is below `min_area`. A face that is not finite has no area."""
    return keep_faces(vertices, faces, RemoveSmallParts.call(vertices, faces, float(min_area)))


def remove_non_manifold_faces(vertices: Tensor, faces: Tensor) -> Surface:
    """Removes each face that is not among the first two at one of its edges."""
    return keep_faces(vertices, faces, RemoveNonManifoldFaces.call(faces))


@op("remove_duplicate_faces", faces=FACES, returns=_KEEP)
class RemoveDuplicateFaces(Op):
    def forward(self, faces: Tensor, keep: Tensor) -> None:
        check_faces(self.name, faces)
        count = len(faces)
        slots = zeros(2 * count, dtype=torch.int32, device=self.device)
        slot_of = empty(count, dtype=torch.int32, device=self.device)
        _KERNELS.launch(self.name, count, faces, slots, slot_of, count, len(slots))
        rows = torch.arange(count, dtype=torch.int32, device=self.device)
        torch.eq(slots.index_select(0, slot_of), ~rows, out=keep)


@op("remove_degenerate_faces", vertices=VERTICES, faces=FACES, min_area=float, min_ratio=float, returns=_KEEP)
class RemoveDegenerateFaces(Op):
    def forward(self, vertices: Tensor, faces: Tensor, min_area: float, min_ratio: float, keep: Tensor) -> None:
        check_faces(self.name, faces, len(vertices))
        _KERNELS.launch(self.name, len(faces), vertices, faces, keep, len(faces), min_area, min_ratio)


@op("remove_small_parts", vertices=VERTICES, faces=FACES, min_area=float, returns=_KEEP)
class RemoveSmallParts(Op):
    def forward(self, vertices: Tensor, faces: Tensor, min_area: float, keep: Tensor) -> None:
        check_faces(self.name, faces, len(vertices))
        check_number(self.name, "min_area", min_area)
        count, parts, enough = len(faces), components(faces), _UNITS_OF_AREA if min_area else 0
        areas = zeros(count, dtype=torch.int64, device=self.device)
        _KERNELS.launch(self.name, count, vertices, faces, parts, areas, count, min_area, enough)
        torch.index_select(areas >= enough, 0, parts, out=keep)


@op("remove_non_manifold_faces", faces=FACES, returns=_KEEP)
class RemoveNonManifoldFaces(Op):
    def forward(self, faces: Tensor, keep: Tensor) -> None:
        crowded = (pair_edges(faces).view(-1) == CROWDED_EDGE).nonzero()[:, 0]
        keys, order = edge_keys(*half_edge_ends(faces, crowded).T).sort(stable=True)
        keep.fill_(True).index_fill_(0, crowded[order[2:][keys[2:] == keys[:-2]]] // 3, False)
