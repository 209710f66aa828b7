"""The arguments that several mesh ops take, and their limits."""

from typing import Any

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, floats, indices, shape_error

MAX_TRIANGLES = 0x7F7FFFFF - 0x4A800000
"""The last id whose encoding in `rast` is a finite float."""
MAX_EXTENT = 2**24
"""Of an image or a texture: float32 coordinates cannot tell more pixels apart."""


def triangles(op: str, tri: Any, device: torch.device | None) -> Tensor:
    if isinstance(tri, Tensor):  # before any copy, so that a refusal is quick
        if tri.ndim != 2 or tri.shape[1] != 3:
            raise shape_error(op, "tri", "[triangles, 3]", tri)
        check_limit(op, "the number of triangles in tri", tri.shape[0], MAX_TRIANGLES)
    return indices(op, "tri", tri, device)


def positions(op: str, pos: Any, device: torch.device | None) -> Tensor:
    pos = floats(op, "pos", pos, device)
    shape = pos.shape
    if len(shape) not in (2, 3) or shape[-1] != 4:
        raise shape_error(op, "pos", "[batch, vertices, 4] or [vertices, 4]", pos)
    check_limit(op, "the number of vertices in pos", shape[-2], INT32_MAX)
    return pos


def raster(op: str, rast: Any, device: torch.device) -> Tensor:
    rast = floats(op, "rast", rast, device)
    shape = rast.shape
    if len(shape) != 4 or shape[3] != 4:
        raise shape_error(op, "rast", "[batch, height, width, 4]", rast)
    check_limit(op, "the height and width of rast", max(shape[1], shape[2]), MAX_EXTENT)
    return rast


def vertices_per_image(op: str, name: str, per_vertex: Tensor, batch: int) -> int:
    """How far apart two images' vertices lie in a [batch, vertices, n] tensor: 0 if all images share them."""
    shape = per_vertex.shape
    if len(shape) == 2 or shape[0] == 1:
        return 0
    if shape[0] != batch:
        raise ValueError(f"{op}: the batch size of {name} must be 1 or {batch} like that of rast, got {shape[0]}")
    return shape[1]
