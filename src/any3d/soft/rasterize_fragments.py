"""The nearest faces of each pixel, with a blurred outline: soft rasterization."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, Zeros, indices, op, output, trained
from any3d.op.arguments import INT32_MAX, check_limit, integer, read_resolution
from any3d.primitives.lists import OrderedLists
from any3d.runtime import Program, allocator

_FORWARD = Program(Path(__file__).with_name("rasterize_fragments.hip"))
_BACKWARD = Program(Path(__file__).with_name("rasterize_fragments_backward.hip"))
_OP = "rasterize_fragments"
_MAX_EXTENT = 2**20


class Fragments(NamedTuple):
    """Each is [batch, height, width, faces_per_pixel], nearest first, and holds -1 where there is no further face."""

    face_ids: Tensor
    depths: Tensor
    weights: Tensor
    """Barycentric, with one more axis of 3."""
    distances: Tensor
    """The squared distance to the face's outline, negative inside it."""


def rasterize_fragments(
    corners: Tensor,
    resolution: Sequence[int],
    ranges: Tensor | None = None,
    *,
    faces_per_pixel: int = 1,
    blur_radius: float = 0.0,
    perspective_correct: bool = False,
    clip_weights: bool = False,
    cull_backfaces: bool = False,
    partners: Tensor | None = None,
) -> Fragments:
    """Rasterize in pytorch3d's conventions: +x is left, +y is up, and the shorter side of the image spans -1 to 1.

    Args:
        corners: [faces, 3, 3], as x and y on the screen and a depth. A face is skipped if a corner is not finite or
            not in front of the camera.
        resolution: (height, width).
        ranges: [batch, 2], the first face and the face count of each image, ascending and not overlapping. By default
            one image has all faces.
        faces_per_pixel: How many are kept.
        blur_radius: A face reaches the pixels whose squared distance from it is less than this.
        perspective_correct: Whether the weights are those in space, or else those on the screen.
        clip_weights: Whether negative weights, which arise outside a face, are set to 0 and the others rescaled.
        cull_backfaces: Whether faces that are clockwise in the image are skipped.
        partners: [faces], the other half of each face that clipping cut in two, or -1. A pixel takes only one half.

    Returns:
        The fragments. Gradients reach `corners` from their depths, weights and distances.
    """
    size, count = read_resolution(_OP, resolution, _MAX_EXTENT), integer(_OP, "faces_per_pixel", faces_per_pixel)
    if count < 1:
        raise ValueError(f"{_OP}: faces_per_pixel must be at least 1, got {count}")
    modes = bool(perspective_correct), bool(clip_weights), bool(cull_backfaces)
    return Fragments(*RasterizeFragments.call(corners, ranges, partners, *size, count, float(blur_radius), *modes))


@op(
    _OP,
    corners=trained("faces 3 3"),
    ranges=indices("batch 2").optional,
    partners=indices("faces").optional,
    height=int,
    width=int,
    faces_per_pixel=int,
    blur_radius=0.0,
    perspective_correct=False,
    clip_weights=False,
    cull_backfaces=False,
    returns={
        "face_ids": output("*slots", torch.int64),
        "depths": output("*slots"),
        "weights": output("*slots 3"),
        "distances": output("*slots"),
    },
)
class RasterizeFragments(Op):
    def measure(self) -> None:
        check_limit(_OP, "the number of faces", self.faces, INT32_MAX)
        check_limit(_OP, "faces_per_pixel", self.faces_per_pixel, INT32_MAX)
        if not 0 <= self.blur_radius < math.inf:
            raise ValueError(f"{_OP}: blur_radius must be finite and at least 0, got {self.blur_radius}")
        self.slots = self.shapes.get("ranges", [1])[0], self.height, self.width, self.faces_per_pixel

    def plan(self) -> None:
        count, insert, resolve = (
            _FORWARD.kernel(f"fragments_{name}", self.device) for name in ("count", "insert", "resolve")
        )
        image, slots = {"width": self.width, "height": self.height}, math.prod(self.slots)
        scene = {"blur_radius": self.blur_radius, "faces": self.faces, "images": self.slots[0], **image}
        modes = {"perspective_correct": self.perspective_correct, "clip_weights": self.clip_weights}
        self.per_slot = {**modes, **image, "per_pixel": self.faces_per_pixel, "count": slots}
        self.count_runs = count.bind(self.faces, **scene, cull_backfaces=self.cull_backfaces)
        self.insert = insert.bind(insert.resident_threads, **scene, **modes, per_pixel=self.faces_per_pixel)
        self.resolve = resolve.bind(slots, **self.per_slot)
        self.runs = OrderedLists(self.faces, self.device)
        self.new_boxes = allocator((self.faces, 4), torch.int32, self.device)

    def forward(
        self,
        corners: Tensor,
        ranges: Tensor | None,
        partners: Tensor | None,
        face_ids: Zeros,
        depths: Tensor,
        weights: Tensor,
        distances: Tensor,
    ) -> None:
        if self.faces and face_ids.numel():
            if ranges is None:
                ranges = torch.arange(2, dtype=torch.int32, device=self.device) * self.faces
            boxes = self.new_boxes()
            run_starts = self.runs.count(functools.partial(self.count_runs, corners, ranges, boxes))
            self.insert(corners, ranges, partners, boxes, run_starts, slots=face_ids)
        self.resolve(corners, face_ids, depths, weights, distances)

    @functools.cached_property
    def back(self) -> Callable[..., None]:
        kernel = _BACKWARD.kernel("fragments_backward", self.device)
        return kernel.bind(math.prod(self.slots), **self.per_slot, faces=self.faces)

    def backward(
        self,
        corners: Tensor,
        face_ids: Tensor,
        grad_depths: Tensor | None,
        grad_weights: Tensor | None,
        grad_distances: Tensor | None,
        grad_corners: Zeros,
    ) -> None:
        self.back(corners, face_ids, grad_depths, grad_weights, grad_distances, grad_corners)
