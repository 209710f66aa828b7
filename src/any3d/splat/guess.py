"""Drawing a scene without leaving the GPU idle while the host learns how long its lists are."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from any3d.runtime import modes
from any3d.runtime.memory import start_reading
from any3d.splat.project import Splats
from any3d.splat.tiles import TileLists, list_tiles, list_tiles_within, sorts_quickly

GUESSES_ON_CPU = False
"""Nothing is queued there, so only tests want it."""

_Drawn = TypeVar("_Drawn")
_MARGIN, _FADING, _MOST_SIZES = 1.2, 0.99, 64
_overlaps_per_splat: dict[Any, float] = {}


def draw_with_lists(draw: Callable[[TileLists], _Drawn], splats: Splats, view: tuple[int, int, bool, Any]) -> _Drawn:
    """`draw(list_tiles(splats, *view))`, where `draw` blends.

    The length is guessed from earlier pictures of this size, and checked while the GPU blends. A miss is drawn again.
    Under a checkpoint nothing is guessed, since both of its passes must save tensors of the same sizes.
    """
    count = splats.depths.numel()
    is_useless = not count or (splats.depths.is_cpu and not GUESSES_ON_CPU)
    if torch.compiler.is_compiling() or is_useless or modes.is_watched() or modes.may_recompute():
        return draw(list_tiles(splats, *view))
    size = splats.depths.device, *view[:2]
    guess = _overlaps_per_splat.pop(size, 0.0)
    capacity = _rounded_up(int(guess * count * _MARGIN)) if guess else None
    lists = list_tiles(splats, *view) if capacity is None else list_tiles_within(splats, *view, capacity)
    read = start_reading(lists.ranges, 2)
    drawn = draw(lists)
    total, longest = read()
    if len(_overlaps_per_splat) >= _MOST_SIZES:
        _overlaps_per_splat.clear()
    if sorts_quickly(longest, total):
        # The greatest of the recent views, unless this is plainly another scene.
        _overlaps_per_splat[size] = max(total / count, guess * _FADING if 4 * total > guess * count else 0)
    if capacity is None or total <= capacity:
        return drawn
    del drawn, lists
    return draw(list_tiles(splats, *view))


def _rounded_up(count: int) -> int:
    """To one of eight sizes in each octave, so that plans and the allocator's blocks are used again."""
    unit = 1 << max(count.bit_length() - 4, 0)
    return (count // unit + 1) * unit
