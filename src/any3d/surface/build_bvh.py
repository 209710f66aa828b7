"""A tree of boxes over a surface's faces, for `closest_point`, `cast_rays` and `signed_distance`."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, floats, indices, op, output
from any3d.runtime import Program, empty
from any3d.surface.inputs import FACES, VERTICES, check_faces, core_cube

TREE: dict[str, Any] = {"boxes": floats("nodes 12"), "links": indices("nodes 4"), "corners": floats("triangles 3 3")}
"""The first inputs of an op that searches a tree."""

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_FAN = 8
_MARGIN = 128  # how many times its own size a surface may reach past its core, and still be told apart by the codes


class Bvh(NamedTuple):
    """From `build_bvh`. It holds a copy of the faces' corners, in about 65 bytes a face. bvh.h has the layout."""

    boxes: Tensor
    links: Tensor
    corners: Tensor
    face_ids: Tensor

    def to(self, device: torch.device | str) -> "Bvh":
        return Bvh(*(part.to(device) for part in self))


def build_bvh(vertices: Tensor, faces: Tensor) -> Bvh:
    """Builds the tree on the device, in one sort and linear work. Faces that are not finite are left out of it."""
    return Bvh(*BuildBvh.call(vertices, faces))


def parts_of(op: str, bvh: Bvh) -> Bvh:
    if not isinstance(bvh, Bvh):
        raise TypeError(f"{op}: bvh must come from build_bvh, got {type(bvh).__name__}")
    return bvh


def query_order(boxes: Tensor, points: Tensor) -> Tensor:
    """An order of `points` [..., 3] in which neighbours follow each other."""
    count = points.numel() // 3
    codes = empty(count, dtype=torch.int32, device=points.device)
    _KERNELS.launch("build_bvh_query_codes", count, boxes, points, codes, count)
    return codes.argsort()


@op(
    "build_bvh",
    vertices=VERTICES,
    faces=FACES,
    returns={
        "boxes": output("?nodes 12"),
        "links": output("?nodes 4", torch.int32),
        "corners": output("?triangles 3 3"),
        "face_ids": output("?triangles", torch.int32),
    },
)
class BuildBvh(Op):
    def forward(self, vertices: Tensor, faces: Tensor) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        codes, face_ids = _sorted_codes(vertices.detach(), faces)
        count, device = len(codes), self.device
        ranges = empty(max(count - 1, 1), 3, dtype=torch.int32, device=device)
        is_kept = empty(len(ranges), dtype=torch.bool, device=device)
        _KERNELS.launch("build_bvh_ranges", len(ranges), codes, ranges, is_kept, count)
        del codes

        corners = empty(count, 3, 3, device=device)
        _KERNELS.launch("build_bvh_gather", 3 * count, vertices, faces, face_ids, corners, count)
        kept, ranks = is_kept.nonzero().view(-1), is_kept.cumsum(0, dtype=torch.int32)
        nodes = len(kept)
        boxes, links = empty(nodes, 12, device=device), empty(nodes, 4, dtype=torch.int32, device=device)
        tensors = corners, _pyramid(corners), ranges, kept, ranks, boxes, links
        _KERNELS.launch("build_bvh_nodes", 2 * nodes, *tensors, nodes, count)
        return {"boxes": boxes, "links": links, "corners": corners, "face_ids": face_ids}


def _sorted_codes(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The Morton codes of the finite faces in order, and those faces."""
    codes = empty(len(faces), dtype=torch.int64, device=faces.device)
    if len(faces):
        # The grid is a power of two times the core's own cube, so that the first splits halve the core evenly.
        centre, side = core_cube(vertices, faces)
        cube = torch.cat([centre - _MARGIN * side, 2 * _MARGIN * side])
        _KERNELS.launch("build_bvh_codes", len(faces), vertices, faces, cube, codes, len(faces))
    codes, order = codes.sort(stable=True)
    left_out = int(torch.searchsorted(codes, 0))
    return codes[left_out:], order[left_out:].int()


def _pyramid(corners: Tensor) -> Tensor:
    pyramid = empty(len(corners) // (_FAN - 1), 6, device=corners.device)
    below, start, count = -1, 0, len(corners) // _FAN
    while count:
        _KERNELS.launch("build_bvh_level", count, corners, pyramid, below, start, count)
        below, start, count = start, start + count, count // _FAN
    return pyramid
