"""Which triangle each pixel sees, and where on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from any3d.arguments import check_limit, floats, indices, read_resolution, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.inputs import MAX_EXTENT, count_triangles, count_vertices, triangles
from any3d.runtime import Kernel, Program, clear, empty, empty_like, planner, upload, zeros_like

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
    pos, tri, ranges, plan = read_scene("rasterize", pos, tri, resolution, ranges)
    return Rasterize.call(pos, tri, find_visible(pos, tri, ranges, plan, None), plan, grad_db)


class DepthPeeler:
    """Draws a scene layer by layer, front to back. Takes the arguments of `rasterize`."""

    def __init__(
        self, pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, grad_db: bool = True
    ) -> None:
        self._scene = open_scene(pos, tri, resolution, ranges)
        self._grad_db = grad_db
        self._peeled: Tensor | None = None

    def __enter__(self) -> "DepthPeeler":
        return self

    def __exit__(self, *exception: object) -> None:
        self._peeled = None

    def rasterize_next_layer(self) -> tuple[Tensor, Tensor]:
        """Like `rasterize`, for the nearest surface that lies strictly behind the last layer."""
        rast, rast_db, self._peeled = peel(self._scene, self._peeled, self._grad_db)
        return rast, rast_db


@untraced
def open_scene(pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None) -> tuple[Any, ...]:
    return read_scene("DepthPeeler", pos, tri, resolution, ranges)


@untraced
def peel(scene: tuple[Any, ...], peeled: Tensor | None, grad_db: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The next layer, and its visibility buffer."""
    pos, tri, ranges, plan = scene
    cells = find_visible(pos, tri, ranges, plan, peeled)
    rast, rast_db = Rasterize.call(pos, tri, cells, plan, grad_db)
    return rast, rast_db, cells


class _Plan(NamedTuple):
    device: torch.device
    shape: tuple[int, int, int, int]
    sizes: tuple[int, ...]
    """The trailing arguments of the per-pixel kernels, which end with the number of pixels."""
    cells: int
    """The size of the visibility buffer. Behind the pixels lie a tally for each pass, and then the queue."""
    drawing_sizes: tuple[int, ...]
    """The arguments that the two drawing kernels share, which end with the start of the queue."""
    passes: tuple[tuple[int, int, int, int], ...]
    """The place of the tally, the first item, the number of items, and the threads for the large ones."""
    kernels: tuple[Kernel, ...]


def read_scene(
    op: str, pos: Tensor, tri: Tensor, resolution: Any, ranges: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None, _Plan]:
    pos = floats(op, "pos", pos)
    device, shape = pos.device, pos.shape
    tri, size = triangles(op, tri, device), read_resolution(op, resolution, MAX_EXTENT)
    if ranges is None or len(shape) != 2:
        return pos, tri, None, plan_rasterize(op, device, shape, tri.shape, size, None)
    ranges, longest = _read_ranges(op, ranges, count_triangles(op, tri.shape), device)
    return pos, tri, ranges, plan_rasterize(op, device, shape, tri.shape, size, (len(ranges), longest))


@planner
def plan_rasterize(
    op: str, device: torch.device, pos: Size, tri: Size, size: tuple[int, int], ranges: tuple[int, int] | None
) -> _Plan:
    """`ranges` is their number and a bound on their lengths."""
    vertices, count, (height, width) = count_vertices(op, pos), count_triangles(op, tri), size
    tiles = -(-height // _TILE_SIDE) * -(-width // _TILE_SIDE)
    check_limit(op, "the number of 8 x 8 tiles in resolution", tiles, _MAX_TILES_PER_IMAGE)
    if len(pos) == 2 and ranges is None:
        raise shape_error(op, "pos", "[batch, vertices, 4] unless ranges is given", pos)
    batch, items_per_image = ranges or (pos[0], count)
    pixels, items = batch * height * width, batch * items_per_image
    _, large, _ = kernels = tuple(
        _FORWARD.kernel(f"rasterize_{name}", device) for name in ("small", "large", "resolve")
    )

    # Working in passes bounds the queue in advance, so no count has to be read back.
    per_pass, passes = min(_MAX_ITEMS_PER_PASS, _MAX_QUEUED_TILES // tiles), []
    for tally, first in enumerate(range(0, items, per_pass), pixels):
        length = min(per_pass, items - first)
        passes.append((tally, first, length, min(2 * large.resident_threads, length * tiles * large.wave)))
    queue = pixels + len(passes)
    sizes = count, vertices, 0 if ranges else vertices, width, height, pixels
    drawing_sizes = count, vertices, items_per_image, width, height, queue
    return _Plan(
        device, (batch, height, width, 4), sizes, queue + min(items, per_pass), drawing_sizes, tuple(passes), kernels
    )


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


def find_visible(pos: Tensor, tri: Tensor, ranges: Tensor | None, plan: _Plan, peeled: Tensor | None) -> Tensor:
    """The visibility buffer."""
    device, _, _, length, sizes, passes, (small, large, _) = plan
    cells = empty(length, dtype=torch.int64, device=device)
    clear(cells, 8 * sizes[-1], device)
    for tally, first, count, threads in passes:
        small.launch_unchecked(count, pos, tri, ranges, peeled, cells, *sizes, tally, first, count)
        large.launch_unchecked(threads, pos, tri, ranges, peeled, cells, *sizes, tally, first)
    return cells


class Rasterize(KernelFunction):
    @staticmethod
    def compute(pos: Tensor, tri: Tensor, cells: Tensor, plan: _Plan, grad_db: bool) -> tuple[Tensor, Tensor]:
        device, shape, sizes, _, _, _, (_, _, resolve) = plan
        rast = empty(*shape, device=device)
        rast_db = empty_like(rast, device)
        resolve.launch_unchecked(sizes[-1], pos, tri, cells, rast, rast_db, *sizes)
        return rast, rast_db

    @staticmethod
    def forward(ctx: Any, pos: Tensor, tri: Tensor, cells: Tensor, plan: _Plan, grad_db: bool) -> tuple[Tensor, Tensor]:
        rast, rast_db = Rasterize.compute(pos, tri, cells, plan, grad_db)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(pos, tri, rast)
        ctx.call = plan.device, plan.sizes, grad_db
        return rast, rast_db

    @staticmethod
    def gradients(ctx: Any, grad_rast: Tensor | None, grad_rast_db: Tensor | None) -> tuple[Tensor | None, ...]:
        (pos, tri, rast), (device, sizes, grad_db) = ctx.saved_tensors, ctx.call
        grad_pos, kernel = zeros_like(pos, device), _BACKWARD.kernel("rasterize_backward", device)
        kernel.launch(sizes[-1], pos, tri, rast, grad_rast, grad_rast_db if grad_db else None, grad_pos, *sizes)
        return grad_pos, None, None, None, None
