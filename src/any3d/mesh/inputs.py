"""The arguments that several mesh ops take, and their limits."""

from typing import Any

import torch
from torch import Size, Tensor

from any3d.arguments import INT32_MAX, check_limit, indices, shape_error

MAX_TRIANGLES = 0x7F7FFFFF - 0x4A800000
"""The last id whose encoding in `rast` is a finite float."""
MAX_EXTENT = 2**24
"""Of an image or a texture: float32 coordinates cannot tell more pixels apart."""


def triangles(op: str, tri: Any, device: torch.device | None) -> Tensor:
    """Its shape is left to `count_triangles`, unless it is too large: that is refused before any copy."""
    if isinstance(tri, Tensor) and tri.numel() > 3 * MAX_TRIANGLES:
        count_triangles(op, tri.shape)
    return indices(op, "tri", tri, device)


def count_triangles(op: str, tri: Size) -> int:
    if len(tri) != 2 or tri[1] != 3:
        raise shape_error(op, "tri", "[triangles, 3]", tri)
    check_limit(op, "the number of triangles in tri", tri[0], MAX_TRIANGLES)
    return tri[0]


def count_vertices(op: str, pos: Size) -> int:
    if len(pos) not in (2, 3) or pos[-1] != 4:
        raise shape_error(op, "pos", "[batch, vertices, 4] or [vertices, 4]", pos)
    check_limit(op, "the number of vertices in pos", pos[-2], INT32_MAX)
    return pos[-2]


def image_shape(op: str, rast: Size) -> tuple[int, int, int]:
    """(batch, height, width)"""
    if len(rast) != 4 or rast[3] != 4:
        raise shape_error(op, "rast", "[batch, height, width, 4]", rast)
    check_limit(op, "the height and width of rast", max(rast[1], rast[2]), MAX_EXTENT)
    return rast[0], rast[1], rast[2]


def vertices_per_image(op: str, name: str, per_vertex: Size, batch: int) -> int:
    """How far apart two images' vertices lie in a [batch, vertices, n] tensor: 0 if all images share them."""
    if len(per_vertex) == 2 or per_vertex[0] == 1:
        return 0
    if per_vertex[0] != batch:
        raise ValueError(f"{op}: the batch size of {name} must be 1 or {batch} like that of rast, got {per_vertex[0]}")
    return per_vertex[1]
