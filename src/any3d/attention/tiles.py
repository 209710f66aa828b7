"""Attention to a box of keys near each query. Tiles of queries, with the keys that they reach, form a batch."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_VALUES_IN_A_CHUNK = 2**26


class Tiling(NamedTuple):
    """The tiles along one axis of the tokens."""

    queries: Tensor
    """[tiles, queries]: their places, or -1 for padding."""
    keys: Tensor
    """[tiles, keys]: their places. Padding lies outside the bounds of all the tile's queries."""
    lowest: Tensor
    """[tiles, queries]: the first place of a key that each sees."""
    highest: Tensor
    """[tiles, queries]: the last."""


class _Tiles(NamedTuple):
    items: Tensor
    """[tiles, 1], of the batch."""
    queries: Tensor
    """[tiles, queries]: tokens of that item, which are negative for padding."""
    keys: Tensor
    seen: Tensor
    """[tiles, queries, keys]."""


def attend_in_tiles(
    attend: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, axes: Sequence[Tiling], mask: Tensor | None = None
) -> Tensor:
    """`q`, `k` and `v` are [batch, *tokens, heads, size]. `attend` takes them with one such axis, and a mask."""
    q_shape, k_shape = q.shape[1:-2], k.shape[1:-2]
    count, rows = len(q) * math.prod(len(axis.queries) for axis in axes), len(q) * q_shape.numel()
    queries, keys = (math.prod(axis[side].shape[1] for axis in axes) for side in (0, 1))
    step = max(_VALUES_IN_A_CHUNK // (keys * q.shape[-2] * (queries + k.shape[-1] + v.shape[-1])), 1)
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in (q, k, v, mask)):
        step = count  # all would be kept anyway, and the gradient of each chunk's gather would be as large as the input

    out = None
    for first in range(0, count, step):
        tiles = _locate(torch.arange(first, min(first + step, count), device=q.device), axes, q_shape, k_shape)
        own = tiles.queries.clamp(min=0)
        parts = [_gather(*each, tiles.items) for each in ((q, own), (k, tiles.keys), (v, tiles.keys))]
        found = _attend_seen(attend, parts, tiles.seen[:, None], None if mask is None else _masks(mask, tiles, own))
        out = found.new_empty(rows + 1, *found.shape[2:]) if out is None else out  # the last row takes the padding
        targets = (tiles.items * q_shape.numel() + own).where(tiles.queries >= 0, rows)
        out.index_put_((targets,), found)
    assert out is not None
    return out[:rows].view(*q.shape[:-1], -1)


def _locate(numbers: Tensor, axes: Sequence[Tiling], q_shape: torch.Size, k_shape: torch.Size) -> _Tiles:
    """A tile is a product of one tile along each axis."""
    queries = keys = numbers.new_zeros(len(numbers), 1)
    seen, q_stride, k_stride = torch.ones_like(keys, dtype=torch.bool)[..., None], 1, 1
    for axis, q_side, k_side in zip(axes[::-1], q_shape[::-1], k_shape[::-1], strict=True):
        own, reached, lowest, highest = (part[numbers % len(part)] for part in axis)
        sees = (reached[:, None] >= lowest[..., None]) & (reached[:, None] <= highest[..., None])
        own = own.where(own >= 0, -q_shape.numel())  # which keeps the sum over the axes negative
        queries = (own[:, :, None] * q_stride + queries[:, None]).flatten(1)
        keys = (reached.clamp(0, k_side - 1)[:, :, None] * k_stride + keys[:, None]).flatten(1)
        seen = (sees[:, :, None, :, None] & seen[:, None, :, None]).flatten(3).flatten(1, 2)
        numbers, q_stride, k_stride = numbers // len(axis.queries), q_stride * q_side, k_stride * k_side
    return _Tiles(numbers[:, None], queries, keys, seen)


def _gather(values: Tensor, tokens: Tensor, items: Tensor) -> Tensor:
    return values.flatten(1, -3)[items, tokens]


def _masks(mask: Tensor, tiles: _Tiles, queries: Tensor) -> Tensor:
    """The tiles' parts of `mask` [batch, heads, queries, keys], whose first three axes may have the size 1."""
    items, rows = tiles.items % mask.shape[0], queries if mask.shape[2] > 1 else queries[:, :1] * 0
    return mask[items[:, :, None], :, rows[:, :, None], tiles.keys[:, None]].permute(0, 3, 1, 2)


def _attend_seen(attend: Callable[..., Tensor], qkv: list[Tensor], seen: Tensor, mask: Tensor | None) -> Tensor:
    if mask is not None and mask.dtype is torch.bool:
        seen, mask = seen & mask, None
    blind = ~seen.any(-1, keepdim=True)
    seen = seen | blind  # some versions of PyTorch give NaN for a query that sees nothing
    return attend(*qkv, seen if mask is None else mask.where(seen, -torch.inf)).masked_fill(blind.transpose(1, 2), 0)
