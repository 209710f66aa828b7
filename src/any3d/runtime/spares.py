"""Small buffers that are cleared several at a time, since a launch costs the host far more than the clearing.

Spares are kept only for the default stream. Work there runs in order, and is never captured.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from any3d.runtime import modes

MOST_AT_ONCE = 6
_LARGEST = 2**20  # PyTorch may cut a larger buffer from a huge block, which it then could not give back
_MOST_BYTES_KEPT = 2**23
_MOST_REFUSALS = 64

_stocks: dict[int, tuple[list[Tensor], int]] = {}
"""The spares of each allocator that has had some, and the most bytes that they take."""
_refusals = 0
"""How often an allocator has found no room since the spares were last dropped."""


def with_spares(
    allocate: Callable[[], Tensor], clear: Callable[..., None], size: int, is_default_stream: Callable[[], bool]
) -> Callable[[], Tensor]:
    """A function that gives a cleared buffer of `size` bytes. `clear` takes `MOST_AT_ONCE` of them, or None."""
    count_modes, is_inference, is_used = modes.count_modes, torch.is_inference_mode_enabled, False
    spares: list[Tensor] = []

    def alone() -> Tensor:
        clear(tensor := allocate(), None, None, None, None, None)
        return tensor

    def from_spares() -> Tensor:
        nonlocal is_used
        # Spares begin with the second call, since many plans never have one. Under a mode they would go unseen.
        if not is_used or not is_default_stream() or count_modes() or is_inference():
            is_used = True
            return alone()
        try:
            return spares.pop()
        except IndexError:
            if not _reserve(spares, (MOST_AT_ONCE - 1) * size):
                return alone()
        clear(*(fresh := [allocate() for _ in range(MOST_AT_ONCE)]))
        spares.extend(fresh[1:])
        return fresh[0]

    return from_spares if size <= _LARGEST else alone


def drop_spares() -> None:
    global _refusals
    _refusals = 0
    for key in list(_stocks):
        _stocks.pop(key, ([], 0))[0].clear()


def _reserve(spares: list[Tensor], size: int) -> bool:
    """Whether `spares` may take `size` bytes.

    Room is made only now and then, to be rid of plans that are no longer used. If it were made at once, the plans of
    one step would throw away each other's spares at every call.
    """
    global _refusals
    if id(spares) not in _stocks and size + sum(kept for _, kept in list(_stocks.values())) > _MOST_BYTES_KEPT:
        _refusals += 1
        if _refusals < _MOST_REFUSALS:
            return False
        drop_spares()
    _stocks[id(spares)] = spares, size
    return True
