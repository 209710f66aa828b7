"""flash_attn's six attention functions. The longest lengths are read from `cu_seqlens`, so `max_seqlen` is not used."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import attention
from any3d.op import untraced
from any3d.op.arguments import shape_error

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
]


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor:
    _refuse(softcap, alibi_slopes, deterministic and q.is_cuda, return_attn_probs)
    return attention.attend(q, k, v, causal=causal, window=_window(window_size), scale=softmax_scale, dropout=dropout_p)


@untraced
def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: Any,
    max_seqlen_k: Any,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Tensor:
    _refuse(softcap, alibi_slopes, deterministic and q.is_cuda, return_attn_probs, block_table)
    options: dict[str, Any] = {"window": _window(window_size), "scale": softmax_scale, "dropout": dropout_p}
    queries = attention.Sequences(cu_seqlens_q)
    keys = queries if cu_seqlens_k is cu_seqlens_q else attention.Sequences(cu_seqlens_k)
    if queries.total == len(q) and keys.total == len(k):
        return attention.attend_varlen(q, k, v, queries, keys, causal=causal, **options)
    # Tokens after the last sequence are padding. The original leaves their results unset, and here they are zeros.
    real = q[: queries.total], k[: keys.total], v[: keys.total]
    out = attention.attend_varlen(*real, queries, keys, causal=causal, **options)
    return F.pad(out, (0, 0, 0, 0, 0, len(q) - queries.total))


def flash_attn_qkvpacked_func(qkv: Tensor, *args: Any, **options: Any) -> Tensor:
    q, k, v = _unpack("qkv", qkv, ("batch", "tokens"))
    return flash_attn_func(q, k, v, *args, **options)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **options: Any) -> Tensor:
    k, v = _unpack("kv", kv, ("batch", "tokens"))
    return flash_attn_func(q, k, v, *args, **options)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: Any, *args: Any, **options: Any
) -> Tensor:
    q, k, v = _unpack("qkv", qkv, ("tokens",))
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **options)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **options: Any) -> Tensor:
    k, v = _unpack("kv", kv, ("tokens",))
    return flash_attn_varlen_func(q, k, v, *args, **options)


def _unpack(name: str, packed: Tensor, leading: tuple[str, ...]) -> tuple[Tensor, ...]:
    if packed.ndim != len(leading) + 3 or packed.shape[-3] != len(name):
        raise shape_error("flash_attn", name, f"[{', '.join(leading)}, {len(name)}, heads, size]", packed)
    return packed.unbind(-3)


def _window(window_size: tuple[int, int]) -> tuple[int | None, int | None]:
    before, after = window_size
    return None if before < 0 else before, None if after < 0 else after


def _refuse(
    softcap: float, alibi_slopes: Any, deterministic: bool, return_attn_probs: bool, block_table: Any = None
) -> None:
    asked = {"softcap": softcap, "alibi_slopes": alibi_slopes is not None, "return_attn_probs": return_attn_probs}
    for name, value in (*asked.items(), ("block_table", block_table is not None)):
        if value:
            raise NotImplementedError(f"any3d's flash_attn does not support {name}")
    if deterministic and torch.is_grad_enabled() and not torch.are_deterministic_algorithms_enabled():
        raise NotImplementedError("any3d's flash_attn is deterministic under torch.use_deterministic_algorithms(True)")
