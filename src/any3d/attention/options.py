"""Reading the arguments that both kinds of attention take."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import ALL_FLOATS, check_tensor, choose, integer, shape_error

_ALIGNMENTS = {"end": True, "start": False}


class Options(NamedTuple):
    before: int | None
    """How many keys before its own place a query sees, or None for all."""
    after: int | None
    at_end: bool
    """Whether the last query has the place of the last key, or the first that of the first."""
    scale: float | None
    dropout: float

    @staticmethod
    def read(op: str, causal: bool, window: Any, align: str, scale: float | None, dropout: float) -> "Options":
        before, after = (None if side is None else integer(op, "window", side) for side in window or (None, None))
        if min(before or 0, after or 0) < 0:
            raise ValueError(f"{op}: each side of window must be None or at least 0, got {window}")
        if not 0 <= dropout < 1:
            raise ValueError(f"{op}: dropout must be at least 0 and below 1, got {dropout}")
        at_end = choose(op, "align", align, _ALIGNMENTS)
        return Options(before, 0 if causal else after, at_end, None if scale is None else float(scale), float(dropout))

    def band(self, queries: int, keys: int) -> tuple[int | None, int | None]:
        """The least and the greatest key index minus query index. A bound that excludes nothing is None."""
        shift = keys - queries if self.at_end else 0
        least = None if self.before is None or shift - self.before <= 1 - queries else shift - self.before
        return least, None if self.after is None or shift + self.after >= keys - 1 else shift + self.after


def read_qkv(op: str, q: Any, k: Any, v: Any, leading: tuple[str, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """With as many heads in `k` and `v` as in `q`. `leading` names the axes before the heads."""
    dtype = check_tensor(op, "q", q, None, ALL_FLOATS)
    for name, value in (("q", q), ("k", k), ("v", v)):
        if check_tensor(op, name, value, q.device, ALL_FLOATS) is not dtype:
            raise TypeError(f"{op}: {name} must be {dtype} like q, got {value.dtype}")
        if value.ndim != len(leading) + 2:
            raise shape_error(op, name, f"[{', '.join(leading)}, heads, size]", value)
    (*batch, _, heads, size), shared = q.shape, k.shape[-2]
    if [*k.shape[:-3], k.shape[-1]] != [*batch, size] or (shared != heads and (not shared or heads % shared)):
        raise shape_error(op, "k", f"[{', '.join([*map(str, batch), 'keys'])}, a divisor of {heads}, {size}]", k)
    if v.shape[:-1] != k.shape[:-1]:
        raise shape_error(op, "v", f"[{', '.join(map(str, k.shape[:-1]))}, size]", v)
    if shared != heads:
        k, v = k.repeat_interleave(heads // shared, -2), v.repeat_interleave(heads // shared, -2)
    return _with_unit_stride(q), _with_unit_stride(k), _with_unit_stride(v)


def nothing_attended(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Zeros, through which a backward pass still reaches all three."""
    return q.new_zeros(*q.shape[:-1], v.shape[-1]) + torch.stack([value[:0].sum() for value in (q, k, v)]).sum().to(q)


def _with_unit_stride(value: Tensor) -> Tensor:
    """The fused kernels need it."""
    return value if value.stride(-1) == 1 else value.clone(memory_format=torch.contiguous_format)
