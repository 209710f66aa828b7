"""Planning the launches of visibility.h, for the ops that draw into its buffer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import check_limit
from any3d.runtime import Program, allocator

_TILE_SIDE = 8
_SMALL_PIXELS = 128  # the most pixel centres that one thread tests
_MAX_TILES_PER_IMAGE = 2**31
_MAX_QUEUED_TILES = 2**40 - 1
_MAX_ITEMS_PER_PASS = 2**23  # bounds the queue at 64 MB


class Drawing(NamedTuple):
    new_cells: Callable[[], Tensor]
    launches: list[Callable[..., None]]


def count_tiles(op: str, height: int, width: int) -> int:
    tiles = -(-height // _TILE_SIDE) * -(-width // _TILE_SIDE)
    check_limit(op, "the number of 8 x 8 tiles in resolution", tiles, _MAX_TILES_PER_IMAGE)
    return tiles


def plan_drawing(
    kernels: Program,
    op: str,
    device: torch.device,
    batch: int,
    items_per_image: int,
    defines: dict[str, Any],
    **scene: Any,
) -> Drawing:
    """What makes the visibility buffer, and the launches of `OP_small` and `OP_large` that draw into it.

    Behind its pixels lie a tally for each pass, and then the queue of large triangles. Working in passes bounds that
    queue in advance, so no count has to be read back.
    """
    small, large = (kernels.kernel(f"{op}_{name}", device, **defines) for name in ("small", "large"))
    tiles, pixels = count_tiles(op, scene["height"], scene["width"]), batch * scene["height"] * scene["width"]
    items, per_pass = batch * items_per_image, min(_MAX_ITEMS_PER_PASS, _MAX_QUEUED_TILES // tiles)
    firsts, launches = range(0, items, per_pass), []
    queue = pixels + len(firsts)
    for tally, first in enumerate(firsts, pixels):
        count = min(per_pass, items - first)
        sizes = dict(scene, items_per_image=items_per_image, queue=queue, tally=tally, first_item=first)
        # So few threads would leave the device idle while they draw, and a whole wave then does it sooner.
        small_pixels = _SMALL_PIXELS // 8 if 8 * count < small.resident_threads and small.wave > 1 else _SMALL_PIXELS
        launches.append(small.bind(count, **sizes, items=count, small_pixels=small_pixels))
        launches.append(large.bind(min(2 * large.resident_threads, count * tiles * large.wave), **sizes))
    return Drawing(allocator((queue + min(items, per_pass),), torch.int64, device, zeroed=queue), launches)
