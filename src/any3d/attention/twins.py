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


def _random(device: torch.device, *shapes: tuple[int, ...]) -> list[Tensor]:
    return [
        torch.randn(shape).to(device, torch.float16 if device.type == "cuda" else torch.float32) for shape in shapes
    ]


def _attend(device: torch.device) -> float:
    inputs = _random(device, (2, 90, 4, 64), (2, 150, 2, 64), (2, 150, 2, 64))
    causal = functools.partial(attention.attend, causal=True), functools.partial(attend, causal=True)
    return max(worst_twin_error(attention.attend, attend, inputs), worst_twin_error(*causal, inputs))


def _attend_varlen(device: torch.device) -> float:
    q_starts, k_starts = [0, 30, 30, 200, 201], [0, 50, 60, 190, 260]
    starts = [attention.Sequences(each) for each in (q_starts, k_starts)]
    return worst_twin_error(
        lambda q, k, v: attention.attend_varlen(q, k, v, starts[0], starts[1], causal=True),
        lambda q, k, v: attend_varlen(q, k, v, q_starts, k_starts, causal=True),
        _random(device, (201, 3, 64), (260, 3, 64), (260, 3, 64)),
    )


CHECKS |= {"attend": Check(_attend, 3e-3), "attend_varlen": Check(_attend_varlen, 3e-3)}
