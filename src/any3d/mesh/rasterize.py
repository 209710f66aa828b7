"""Which triangle each pixel sees, and where on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.arguments import check_limit, indices, read_resolution, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.inputs import MAX_EXTENT, positions, triangles
from any3d.runtime import Program, clear, empty, empty_like, upload, zeros_like

_FORWARD = Program(Path(__file__).with_name("rasterize.hip"))
_BACKWARD = Program(Path(__file__).with_name("rasterize_backward.hip"))

_TILE_SIDE = 8
_MAX_TILES_PER_IMAGE = 2**31
_MAX_QUEUED_TILES = 2**40 - 1
_MAX_ITEMS_PER_PASS = 2**23  # bounds the queue at 64 MB


@untraced
def rasterize(
    pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, grad_db: bool = True
) -> tuple[Tensor, Tensor]:
    """Draw triangles of either winding, clipped to -w <= x, y, z <= w. Row 0 is the bottom of the image.

    Args:
        pos: Clip-space vertices, [batch, vertices, 4], or [vertices, 4] together with `ranges`.
        tri: Vertex indices, [triangles, 3]. A triangle with a bad index or a non-finite vertex is skipped.
        resolution: (height, width).
        ranges: [batch, 2], the first triangle and the triangle count of each image. What lies past the end of `tri`
            is skipped. Unused if `pos` has a batch.
        grad_db: Whether the gradient of `rast_db` reaches `pos`.

    Returns:
        `rast`, holding (u, v, z/w, triangle index + 1), and `rast_db`, holding (du/dX, du/dY, dv/dX, dv/dY).
        Both are [batch, height, width, 4] and zero on the background. z/w and the id carry no gradient.
    """
    rast, rast_db, _ = _draw(*_prepare("rasterize", pos, tri, resolution, ranges), None, grad_db)
    return rast, rast_db


class DepthPeeler:
    """Draws a scene layer by layer, front to back. Takes the arguments of `rasterize`."""

    def __init__(
        self, pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, grad_db: bool = True
    ) -> None:
        self._pos, self._scene = _prepare("DepthPeeler", pos, tri, resolution, ranges)
        self._grad_db = grad_db
        self._peeled: Tensor | None = None

    def __enter__(self) -> "DepthPeeler":
        return self

    def __exit__(self, *exception: object) -> None:
        self._peeled = None

    @untraced
    def rasterize_next_layer(self) -> tuple[Tensor, Tensor]:
        """Like `rasterize`, for the nearest surface that lies strictly behind the last layer."""
        rast, rast_db, self._peeled = _draw(self._pos, self._scene, self._peeled, self._grad_db)
        return rast, rast_db


class _Scene(NamedTuple):
    tri: Tensor
    ranges: Tensor | None
    items_per_image: int
    batch: int
    height: int
    width: int

    def sizes(self, pos: Tensor) -> tuple[int, ...]:
        """The trailing arguments of the per-pixel kernels."""
        vertices = pos.shape[-2]
        per_image = vertices if self.ranges is None else 0
        return self.tri.shape[0], vertices, per_image, self.width, self.height, self.batch * self.height * self.width


def _prepare(op: str, pos: Tensor, tri: Tensor, resolution: Any, ranges: Tensor | None) -> tuple[Tensor, _Scene]:
    pos = positions(op, pos, None)
    tri = triangles(op, tri, pos.device)
    height, width = read_resolution(op, resolution, MAX_EXTENT)
    check_limit(op, "the number of 8 x 8 tiles in resolution", _count_tiles(height, width), _MAX_TILES_PER_IMAGE)
    if pos.ndim == 3:
        return pos, _Scene(tri, None, tri.shape[0], pos.shape[0], height, width)
    if ranges is None:
        raise shape_error(op, "pos", "[batch, vertices, 4] unless ranges is given", pos)
    ranges, longest = _read_ranges(op, ranges, tri.shape[0], pos.device)
    return pos, _Scene(tri, ranges, longest, ranges.shape[0], height, width)


def _read_ranges(op: str, ranges: Tensor, count: int, device: torch.device) -> tuple[Tensor, int]:
    """`ranges` on the device, and a bound on their lengths."""
    on_host = isinstance(ranges, Tensor) and ranges.is_cpu
    ranges = indices(op, "ranges", ranges, None if on_host else device)
    if ranges.ndim != 2 or ranges.shape[1] != 2:
        raise shape_error(op, "ranges", "[batch, 2]", ranges)
    if not on_host:
        return ranges, count  # reading them would wait for the GPU; the kernel skips what lies outside `tri`
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise ValueError(f"{op}: ranges must be on {device} while a graph is being captured, got cpu")
    pairs = ranges.tolist()
    for image, (first, length) in enumerate(pairs):
        if first < 0 or length < 0:
            raise ValueError(f"{op}: ranges[{image}] must be a (first, count) of at least 0, got ({first}, {length})")
    return upload(ranges, device), min(max((length for _, length in pairs), default=0), count)


def _count_tiles(height: int, width: int) -> int:
    return -(-height // _TILE_SIDE) * -(-width // _TILE_SIDE)


def _draw(pos: Tensor, scene: _Scene, peeled: Tensor | None, grad_db: bool) -> tuple[Tensor, Tensor, Tensor]:
    cells = _find_visible(pos, scene, peeled)
    rast, rast_db = _Rasterize.call(pos, scene, cells, grad_db)
    return rast, rast_db, cells


def _find_visible(pos: Tensor, scene: _Scene, peeled: Tensor | None) -> Tensor:
    """The visibility buffer. Working in passes bounds the queue in advance, so no count has to be read back."""
    tri, ranges, items_per_image, batch, height, width = scene
    device, pixels, items = pos.device, batch * height * width, batch * items_per_image
    tiles = _count_tiles(height, width)
    per_pass = min(_MAX_ITEMS_PER_PASS, _MAX_QUEUED_TILES // tiles)
    passes = range(0, items, per_pass)
    small, large = _FORWARD.kernel("rasterize_small", device), _FORWARD.kernel("rasterize_large", device)

    # Behind the pixels lie a tally for each pass, and then the queue.
    queue = pixels + len(passes)
    cells = empty(queue + min(items, per_pass), dtype=torch.int64, device=device)
    clear(cells, 8 * queue, device)
    common = pos, tri, ranges, peeled, cells, tri.shape[0], pos.shape[-2], items_per_image, width, height, queue
    for tally, first in enumerate(passes, pixels):
        count = min(per_pass, items - first)
        small.launch(count, *common, tally, first, count)
        large.launch(min(2 * large.resident_threads, count * tiles * large.wave), *common, tally, first)
    return cells


class _Rasterize(KernelFunction):
    @staticmethod
    def compute(pos: Tensor, scene: _Scene, cells: Tensor, grad_db: bool) -> tuple[Tensor, Tensor]:
        device, sizes = pos.device, scene.sizes(pos)
        rast = empty(scene.batch, scene.height, scene.width, 4, device=device)
        rast_db = empty_like(rast, device)
        _FORWARD.kernel("rasterize_resolve", device).launch(sizes[-1], pos, scene.tri, cells, rast, rast_db, *sizes)
        return rast, rast_db

    @staticmethod
    def forward(ctx: Any, pos: Tensor, scene: _Scene, cells: Tensor, grad_db: bool) -> tuple[Tensor, Tensor]:
        rast, rast_db = _Rasterize.compute(pos, scene, cells, grad_db)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(pos, scene.tri, rast)
        ctx.sizes, ctx.grad_db = scene.sizes(pos), grad_db
        return rast, rast_db

    @staticmethod
    def gradients(ctx: Any, grad_rast: Tensor | None, grad_rast_db: Tensor | None) -> tuple[Tensor | None, ...]:
        pos, tri, rast = ctx.saved_tensors
        device = pos.device
        grad_pos = zeros_like(pos, device)
        grads = grad_rast, grad_rast_db if ctx.grad_db else None, grad_pos
        _BACKWARD.kernel("rasterize_backward", device).launch(ctx.sizes[-1], pos, tri, rast, *grads, *ctx.sizes)
        return grad_pos, None, None, None
