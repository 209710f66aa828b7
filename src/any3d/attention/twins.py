"""Attention in plain PyTorch, with the whole score matrix."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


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
