"""The geometry of a sliding window."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import INT32_MAX, check_limit, integer
from any3d.sparse.sites import MAX_AXES

PerAxis = int | Sequence[int]

_MAX_TAPS = 2**16


class Window(NamedTuple):
    """Tap t of the window at a coarse cell c lies on the fine cell c * stride - padding + t * dilation."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]

    @staticmethod
    def read(op: str, axes: int, size: PerAxis, stride: PerAxis, padding: PerAxis, dilation: PerAxis) -> "Window":
        window = Window(
            per_axis(op, "kernel_size", size, axes, 1),
            per_axis(op, "stride", stride, axes, 1),
            per_axis(op, "padding", padding, axes, 0),
            per_axis(op, "dilation", dilation, axes, 1),
        )
        check_limit(op, "the number of taps", window.taps, _MAX_TAPS)
        return window

    @property
    def taps(self) -> int:
        return math.prod(self.size)

    def coarse_shape(self, fine: Sequence[int]) -> tuple[int, ...]:
        return tuple(max((n + 2 * p - d * (k - 1) - 1) // s + 1, 0) for n, k, s, p, d in zip(fine, *self, strict=True))

    def fine_shape(self, coarse: Sequence[int]) -> tuple[int, ...]:
        return tuple(max((n - 1) * s - 2 * p + d * (k - 1) + 1, 0) for n, k, s, p, d in zip(coarse, *self, strict=True))

    def most_covering(self) -> int:
        """How many windows can hold one fine cell."""
        return math.prod(-(-k * math.gcd(s, d) // s) for k, s, _, d in zip(*self, strict=True))


@functools.lru_cache(maxsize=256)
def window_on(window: Window, device: torch.device) -> Tensor:
    """The size, stride, padding and dilation along each of four axes, as kernels read them."""
    axes = [(1, 1, 0, 1)] * (MAX_AXES - len(window.size)) + list(zip(*window, strict=True))
    return torch.tensor(axes, dtype=torch.int32, device=device)


def per_axis(op: str, name: str, value: Any, axes: int, least: int) -> tuple[int, ...]:
    if type(value) is int and least <= value <= INT32_MAX:  # the usual case, which each new map meets
        return (value,) * axes
    several = isinstance(value, Iterable) and getattr(value, "ndim", None) != 0
    values = tuple(integer(op, name, each) for each in (value if several else [value] * axes))
    if len(values) != axes or not all(least <= each <= INT32_MAX for each in values):
        raise ValueError(f"{op}: {name} must be one integer of at least {least}, or {axes} of them, got {value!r}")
    return values
