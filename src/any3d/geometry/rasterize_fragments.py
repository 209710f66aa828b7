"""The nearest faces of each pixel, with a blurred outline: soft rasterization."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, floats, indices, integer, read_resolution, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty, empty_like, zeros, zeros_like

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


@untraced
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
    corners = read_corners(corners)
    device, faces = corners.device, len(corners)
    height, width = read_resolution(_OP, resolution, _MAX_EXTENT)
    ranges = indices(_OP, "ranges", torch.tensor([[0, faces]], device=device) if ranges is None else ranges, device)
    if ranges.ndim != 2 or ranges.shape[1] != 2:
        raise shape_error(_OP, "ranges", "[batch, 2]", ranges)
    if partners is not None and (partners := indices(_OP, "partners", partners, device)).shape != (faces,):
        raise shape_error(_OP, "partners", f"[{faces}]", partners)
    if integer(_OP, "faces_per_pixel", faces_per_pixel) < 1:
        raise ValueError(f"{_OP}: faces_per_pixel must be at least 1, got {faces_per_pixel}")
    check_limit(_OP, "faces_per_pixel", faces_per_pixel, INT32_MAX)
    if not 0 <= blur_radius < math.inf:
        raise ValueError(f"{_OP}: blur_radius must be finite and at least 0, got {blur_radius}")

    modes = bool(perspective_correct), bool(clip_weights)
    slots = zeros(len(ranges), height, width, faces_per_pixel, dtype=torch.int64, device=device)
    if faces:
        sizes, blur_radius = (faces, len(ranges), width, height), float(blur_radius)
        boxes, runs = empty(faces, 4, dtype=torch.int32, device=device), empty(faces, dtype=torch.int64, device=device)
        count, insert = _FORWARD.kernel("fragments_count", device), _FORWARD.kernel("fragments_insert", device)
        count.launch(faces, corners, ranges, boxes, runs, blur_radius, bool(cull_backfaces), *sizes)
        inputs = corners, ranges, partners, boxes, runs.cumsum(0)
        insert.launch(insert.resident_threads, *inputs, slots, blur_radius, *modes, faces_per_pixel, *sizes)
    return Fragments(slots, *_RasterizeFragments.call(corners, slots, modes))


def read_corners(corners: Any) -> Tensor:
    corners = floats(_OP, "corners", corners)
    if corners.shape[1:] != (3, 3):
        raise shape_error(_OP, "corners", "[faces, 3, 3]", corners)
    check_limit(_OP, "the number of faces", len(corners), INT32_MAX)
    return corners


def rasterize_fragments_backward(
    corners: Tensor, face_ids: Tensor, grads: Sequence[Tensor | None], modes: tuple[bool, bool]
) -> Tensor:
    """For checked arguments. `grads` are those of the depths, weights and distances."""
    (_, height, width, per_pixel), count = face_ids.shape, face_ids.numel()
    grad_corners = zeros_like(corners, corners.device)
    kernel = _BACKWARD.kernel("fragments_backward", corners.device)
    kernel.launch(count, corners, face_ids, *grads, grad_corners, *modes, per_pixel, len(corners), width, height, count)
    return grad_corners


class _RasterizeFragments(KernelFunction):
    @staticmethod
    def compute(corners: Tensor, slots: Tensor, modes: tuple[bool, bool]) -> tuple[Tensor, Tensor, Tensor]:
        device, (_, height, width, per_pixel), count = corners.device, slots.shape, slots.numel()
        depths = empty(*slots.shape, device=device)
        outputs = depths, empty(*slots.shape, 3, device=device), empty_like(depths, device)
        kernel = _FORWARD.kernel("fragments_resolve", device)
        kernel.launch(count, corners, slots, *outputs, *modes, per_pixel, width, height, count)
        return outputs

    @staticmethod
    def forward(ctx: Any, corners: Tensor, slots: Tensor, modes: tuple[bool, bool]) -> tuple[Tensor, Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(corners, slots)
        ctx.modes = modes
        return _RasterizeFragments.compute(corners, slots, modes)

    @staticmethod
    def gradients(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        corners, face_ids = ctx.saved_tensors
        return rasterize_fragments_backward(corners, face_ids, grads, ctx.modes), None, None
