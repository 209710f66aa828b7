"""The limits of the arguments that several mesh ops take, and what follows from their sizes."""

from collections.abc import Callable
from typing import Any

from torch import Size

from any3d.op.arguments import INT32_MAX, check_limit
from any3d.runtime.binding import Kernel

MAX_TRIANGLES = 0x7F7FFFFF - 0x4A800000
"""The last id whose encoding in `rast` is a finite float."""
MAX_EXTENT = 2**24
"""Of an image or a texture: float32 coordinates cannot tell more pixels apart."""
_MOST_SPAN = 4
MOST_NARROW = 2**30
"""Of the values that 32-bit offsets may count. The rest of their range is for the threads past a tensor's end."""


def is_narrow(*counts: int | Size) -> bool:
    """The NARROW of offset.h, for the shapes of a kernel's tensors and any other counts that it works out."""
    return all((count.numel() if isinstance(count, Size) else count) <= MOST_NARROW for count in counts)


def bind_spans(kernel: Kernel, count: int, **values: Any) -> Callable[..., None]:
    """For a kernel on spans.h. Longer spans pay only where the pixels would fill the device several times over."""
    span = _MOST_SPAN if count > 2 * _MOST_SPAN * kernel.resident_threads else 1
    return kernel.bind(-(-count // span), **values, span=span)


def check_mesh(op: str, triangles: int, name: str = "", vertices: int = 0) -> None:
    """`name` is that of the tensor with the vertices."""
    check_limit(op, "the number of triangles in tri", triangles, MAX_TRIANGLES)
    check_limit(op, f"the number of vertices in {name}", vertices, INT32_MAX)


def check_image(op: str, height: int, width: int) -> None:
    for extent in (height, width):
        check_limit(op, "the height and width of rast", extent, MAX_EXTENT)


def vertices_per_image(op: str, name: str, per_vertex: Size, batch: int) -> int:
    """How far apart two images' vertices lie in a [batch, vertices, n] tensor: 0 if all images share them."""
    if len(per_vertex) == 2 or per_vertex[0] == 1:
        return 0
    if per_vertex[0] != batch:
        raise ValueError(f"{op}: the batch size of {name} must be 1 or {batch} like that of rast, got {per_vertex[0]}")
    return per_vertex[1]
