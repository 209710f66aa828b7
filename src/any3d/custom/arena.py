"""Placing buffers in one block of memory, so that those which are never live together share it."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

ALIGNMENT = 256


class Buffer(NamedTuple):
    size: int
    first_step: int
    last_step: int
    """It is live in both of these steps, and between them."""


def place(buffers: Sequence[Buffer]) -> tuple[list[int], int]:
    """Their offsets, and the size of the whole. In the order of birth, each takes the lowest gap that fits."""
    offsets, total = [0] * len(buffers), 0
    live: list[tuple[int, int, int]] = []  # (start, end, last step), by start
    for index in sorted(range(len(buffers)), key=lambda i: (buffers[i].first_step, -buffers[i].size)):
        size, first_step, last_step = buffers[index]
        size, start = -(-size // ALIGNMENT) * ALIGNMENT, 0
        live = [taken for taken in live if taken[2] >= first_step]
        for taken_start, taken_end, _ in live:
            if taken_start - start >= size:
                break
            start = taken_end
        if size:
            bisect.insort(live, (start, start + size, last_step))
        offsets[index], total = start, max(total, start + size)
    return offsets, total
