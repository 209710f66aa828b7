"""`memory_efficient_attention`."""

from typing import Any

import torch
from torch import Tensor

from any3d.op.arguments import shape_error

from . import attn_bias
from .attn_bias import AttentionBias, BlockDiagonalMask, LowerTriangularMask, TensorBias

__all__ = ["AttentionBias", "BlockDiagonalMask", "LowerTriangularMask", "attn_bias", "memory_efficient_attention"]

_OP = "memory_efficient_attention"

# Programs pass these as `op`. Every kernel gives the same result, and PyTorch chooses one.
MemoryEfficientAttentionCutlassOp = ("cutlass", "cutlass")
MemoryEfficientAttentionFlashAttentionOp = ("flash", "flash")


def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | AttentionBias | None = None,
    p: float = 0.0,
    scale: float | None = None,
    *,
    op: Any = None,
    output_dtype: torch.dtype | None = None,
) -> Tensor:
    """The tensors are [batch, tokens, size], with the heads, or groups and heads, as more axes before the last."""
    bias = TensorBias(attn_bias) if attn_bias is None or isinstance(attn_bias, Tensor) else attn_bias
    if not isinstance(bias, AttentionBias):
        raise TypeError(f"{_OP}: attn_bias must be a tensor or a mask of fmha.attn_bias, got {type(bias).__name__}")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        if not 3 <= tensor.ndim == query.ndim <= 5:
            raise shape_error(_OP, name, "[batch, tokens, (groups,) (heads,) size], with the axes of query", tensor)
    q, k, v = (tensor.unsqueeze(2).flatten(2, -2) for tensor in (query, key, value))
    out = bias.attend(q, k, v, query.ndim, scale=scale, dropout=p).view(*query.shape[:-1], value.shape[-1])
    return out if output_dtype is None else out.to(output_dtype)


def _set_use_fa3(use_flash_attention3: bool) -> None:
    """It only chooses among the kernels of xformers, so there is nothing to set."""
