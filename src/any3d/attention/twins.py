"""Attention in plain PyTorch, with the whole score matrix."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from any3d import attention
from any3d.checking import CHECKS, Check, worst_twin_error


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    *,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    align: str = "end",
    scale: float | None = None,
) -> Tensor:
    (_, queries, heads, size), keys = q.shape, k.shape[1]
    k, v = (value.repeat_interleave(heads // value.shape[2], 2) for value in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * (size**-0.5 if scale is None else scale)
    ahead = torch.arange(keys) - torch.arange(queries)[:, None] - (keys - queries if align == "end" else 0)
    before, after = (torch.inf if side is None else side for side in window)
    seen = (ahead >= -before) & (ahead <= (0 if causal else after))
    weights = (scores if bias is None else scores + bias).where(seen, -1e30).softmax(-1) * seen
    return torch.einsum("bhqk,bkhd->bqhd", weights, v)


def attend_varlen(
    q: Tensor, k: Tensor, v: Tensor, q_starts: Sequence[int], k_starts: Sequence[int], **options: Any
) -> Tensor:
    spans = zip(itertools.pairwise(q_starts), itertools.pairwise(k_starts), strict=True)
    return torch.cat([attend(q[None, a:b], k[None, c:d], v[None, c:d], **options)[0] for (a, b), (c, d) in spans])


def attend_neighbours(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    size: Sequence[int],
    dilation: Sequence[int],
    stride: Sequence[int] = (1, 1, 1),
    causal: Sequence[bool] = (False, False, False),
) -> Tensor:
    seen = functools.reduce(torch.kron, map(_neighbours, q.shape[1:-2], size, dilation, stride, causal))
    bias = q.new_zeros(seen.shape).masked_fill(seen == 0, -1e30)
    return attend(q.flatten(1, -3), k.flatten(1, -3), v.flatten(1, -3), bias).unflatten(1, q.shape[1:-2])


def _neighbours(length: int, size: int, dilation: int, stride: int, causal: bool) -> Tensor:
    seen = torch.zeros(length, length)
    for query in range(length):
        group, place = range(query % dilation, length, dilation), query // dilation
        leader = min(place - place % stride + (stride - 1 if causal else stride // 2), len(group) - 1)
        if causal:
            seen[query, group[max(leader - size + 1, 0) : place + 1]] = 1
        else:  # of two that are equally near, the earlier
            seen[query, sorted(group, key=lambda key: abs(key - group[leader]))[:size]] = 1
    return seen


def _random(device: torch.device, *shapes: tuple[int, ...]) -> list[Tensor]:
    return [
        torch.randn(shape).to(device, torch.float16 if device.type == "cuda" else torch.float32) for shape in shapes
    ]


def _attend(device: torch.device) -> float:
    inputs = _random(device, (2, 90, 4, 64), (2, 150, 2, 64), (2, 150, 2, 64))
    causal = functools.partial(attention.attend, causal=True), functools.partial(attend, causal=True)
    windowed = functools.partial(attention.attend, window=(5, 2)), functools.partial(attend, window=(5, 2))
    return max(worst_twin_error(op, twin, inputs) for op, twin in ((attention.attend, attend), causal, windowed))


def _attend_varlen(device: torch.device) -> float:
    q_starts, k_starts = [0, 30, 30, 200, 201], [0, 50, 60, 190, 260]
    starts = [attention.Sequences(each) for each in (q_starts, k_starts)]
    return worst_twin_error(
        lambda q, k, v: attention.attend_varlen(q, k, v, starts[0], starts[1], causal=True),
        lambda q, k, v: attend_varlen(q, k, v, q_starts, k_starts, causal=True),
        _random(device, (201, 3, 64), (260, 3, 64), (260, 3, 64)),
    )


def _attend_neighbours(device: torch.device) -> float:
    window: dict[str, Any] = {"size": (3, 5), "dilation": (2, 1)}
    ours, twin = (functools.partial(each, **window) for each in (attention.attend_neighbours, attend_neighbours))
    return worst_twin_error(ours, twin, _random(device, *((2, 11, 19, 2, size) for size in (32, 32, 64))))


CHECKS |= {
    "attend": Check(_attend, 3e-3),
    "attend_neighbours": Check(_attend_neighbours, 3e-3),
    "attend_varlen": Check(_attend_varlen, 3e-3),
}
