"""Neighbourhood attention (Hassani and others, 2023)."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from any3d.attention.attend import attend_with
from any3d.attention.options import Options, nothing_attended, read_qkv
from any3d.attention.tiles import Tiling, attend_in_tiles
from any3d.op.arguments import ALL_FLOATS, check_tensor, integer, shape_error

_OP = "attend_neighbours"
_TILE_SIDES = {1: 64, 2: 8, 3: 4}  # by the number of axes


def attend_neighbours(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    size: int | Sequence[int],
    *,
    dilation: int | Sequence[int] = 1,
    stride: int | Sequence[int] = 1,
    causal: bool | Sequence[bool] = False,
    scale: float | None = None,
) -> Tensor:
    """`attend` in which each token of a line, picture or volume sees a window round itself.

    At the border a window moves inward, so that it keeps its size. Time and memory are linear in the tokens.

    Args:
        q, k, v: [batch, *tokens, heads, size], with one to three axes of tokens. `k` and `v` may have fewer heads, and
            `v` another size.
        size: Of the window, for all axes or each. An even one has its extra key before the query.
        dilation: The step between a window's keys. Times `size`, it must fit in the axis.
        stride: This many queries in a row share the window of the middle one. At most `size`.
        causal: Whether the window ends at the query along an axis. It is then cut off at the start.
        scale: By default 1 / sqrt(the size of q).

    Returns:
        [batch, *tokens, heads, the size of v]
    """
    check_tensor(_OP, "q", q, None, ALL_FLOATS)
    if (axes := q.ndim - 3) not in _TILE_SIDES:
        raise shape_error(_OP, "q", "[batch, *tokens, heads, size], with one to three axes of tokens", q)
    q, k, v = read_qkv(_OP, q, k, v, ("batch", *"xyz"[:axes]))
    if k.shape != q.shape:
        raise shape_error(_OP, "k", f"{list(q.shape)}, with the tokens of q", k)
    settings = {"size": size, "dilation": dilation, "stride": stride, "causal": causal}
    windows = zip(q.shape[1:-2], *(_per_axis(name, value, axes) for name, value in settings.items()), strict=True)
    tilings = [_tiling(_TILE_SIDES[axes], q.device, *window) for window in windows]
    if not (q.numel() and v.numel()):
        return nothing_attended(q, k, v)
    plain = functools.partial(attend_with, options=Options.read(_OP, False, None, "end", scale, 0.0))
    return attend_in_tiles(plain, q, k, v, tilings)


def _per_axis(name: str, value: Any, axes: int) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value] * axes
    if len(values) != axes:
        raise ValueError(f"{_OP}: {name} must be one value or {axes}, got {value}")
    return [bool(each) if name == "causal" else integer(_OP, name, each) for each in values]


def _tiling(side: int, device: torch.device, length: int, size: int, dilation: int, stride: int, causal: int) -> Tiling:
    """Tokens that are a multiple of `dilation` apart form a group, in which the windows have no gaps."""
    if not (1 <= stride <= size and dilation >= 1 and size * dilation <= length):
        raise ValueError(
            f"{_OP}: 1 <= stride <= size, and 1 <= size * dilation <= {length}, the tokens along an axis, must hold; "
            f"got size {size}, dilation {dilation} and stride {stride}"
        )
    longest = -(-length // dilation)
    side = min(-(-side // stride) * stride, longest)
    groups = torch.arange(dilation, device=device)[:, None, None]
    lengths = (length - groups + dilation - 1) // dilation
    places = torch.arange(-(-longest // side) * side, device=device).view(1, -1, side)
    leaders = (places - places % stride + (stride - 1 if causal else stride // 2)).minimum(lengths - 1)
    if causal:
        lowest, highest = (leaders - size + 1).clamp(min=0), places.minimum(lengths - 1)
    else:
        lowest = (leaders - size // 2).minimum(lengths - size).clamp(min=0)
        highest = lowest + size - 1
    reached = lowest[..., :1] + torch.arange(min(side + size - 1, longest), device=device)
    own, *rest = (groups + dilation * each for each in (places, reached, lowest, highest))
    return Tiling(*(each.flatten(0, 1) for each in (own.where(own < length, -1), *rest)))
