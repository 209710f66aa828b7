"""Attention within each of many sequences that lie end to end."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from any3d.attention.attend import is_fused
from any3d.attention.buckets import attend_in_buckets
from any3d.attention.options import Options, nothing_attended, read_qkv
from any3d.attention.sequences import Sequences
from any3d.checking import relative_error
from any3d.op import untraced

_OP = "attend_varlen"
_MAX_FLASH_SEQUENCES = 65_535
_PROBE_TOLERANCE = 3e-2


@untraced
def attend_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_starts: Sequences | Tensor,
    k_starts: Sequences | Tensor | None = None,
    *,
    causal: bool = False,
    window: tuple[int | None, int | None] | None = None,
    align: str = "end",
    scale: float | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """`attend` for each sequence by itself. `q`, `k`, `v` and the result are [tokens, heads, size].

    Args:
        q_starts: Where each sequence of queries starts, and then the number of queries. A sequence may be empty.
        k_starts: The same for the keys, by default `q_starts`.
    """
    queries = _read_starts(q_starts)  # first, so that too many tokens are refused before they are copied
    keys = queries if k_starts is None or k_starts is q_starts else _read_starts(k_starts)
    q, k, v = read_qkv(_OP, q, k, v, ("tokens",))
    options = Options.read(_OP, causal, window, align, scale, dropout)
    for name, total, tokens in (("q", queries.total, q.shape[0]), ("k", keys.total, k.shape[0])):
        if total != tokens:
            raise ValueError(f"{_OP}: the sequences of {name} must hold its {tokens} tokens, got {total}")
    if len(queries.lengths) != len(keys.lengths):
        raise ValueError(f"{_OP}: q has {len(queries.lengths)} sequences, and k has {len(keys.lengths)}")
    if not (q.numel() and v.numel()):
        return nothing_attended(q, k, v)
    plain = options.before is None and (options.after is None or (options.after == 0 and options.at_end))
    fits = plain and q.shape[2] == v.shape[2] and len(keys.lengths) <= _MAX_FLASH_SEQUENCES
    if fits and q.is_cuda and torch.backends.cuda.flash_sdp_enabled():
        has_empty = 0 in queries.lengths or 0 in keys.lengths
        needs_grad = torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad)
        if _flash_works(q.device, q.dtype, q.shape[2], options.after == 0, has_empty, needs_grad):
            return _flash(q, k, v, queries, keys, options)
    return attend_in_buckets(q, k, v, queries, keys, options)


def _read_starts(starts: Sequences | Tensor) -> Sequences:
    return starts if isinstance(starts, Sequences) else Sequences(starts)


def _flash(q: Tensor, k: Tensor, v: Tensor, queries: Sequences, keys: Sequences, options: Options) -> Tensor:
    layout = queries.on(q.device), keys.on(q.device), queries.longest, keys.longest
    kernel = torch.ops.aten._flash_attention_forward.default
    return kernel(q, k, v, *layout, options.dropout, options.after == 0, False, scale=options.scale)[0]


@functools.cache
def _flash_works(
    device: torch.device,
    dtype: torch.dtype,
    size: int,
    causal: bool = False,
    has_empty: bool = False,
    needs_grad: bool = False,
) -> bool:
    """PyTorch's variable-length kernel is private, and what it can do differs by version and vendor. So it is tried.

    The trial asks for no more than the call does. Older ROCm builds align a causal mask at the start and are right
    otherwise, and a fault of the GPU in a case that the program never uses could not be caught.
    """
    if dtype.itemsize != 2 or size % 8:
        return False
    shortest = 0 if has_empty else 1
    queries = Sequences.from_lengths([5, shortest, 140, 3, 40])
    keys = Sequences.from_lengths([9, 4, 70, shortest, 150])
    random = torch.Generator().manual_seed(0)

    def results(attend: Callable[..., Tensor], inputs: list[Tensor]) -> list[Tensor]:
        leaves = [value.detach().requires_grad_(needs_grad) for value in inputs[:3]]
        out = attend(*leaves, queries, keys, Options(None, 0 if causal else None, True, None, 0.0))
        return [out, *(torch.autograd.grad(out, leaves, inputs[3]) if needs_grad else ())]

    # The hooks keep a surrounding checkpoint from taking these tensors for its own.
    unhooked = torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda tensor: tensor)
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False), unhooked:
        inputs = [
            torch.randn(each.total, 2, size, generator=random, device="cpu") for each in (queries, keys, keys, queries)
        ]
        on_device = [value.to(device, dtype) for value in inputs]
        sample = on_device[0][None].transpose(1, 2)
        try:
            return is_fused(sample, sample, sample, None, 0.0, False) and all(
                relative_error(got, want) < _PROBE_TOLERANCE
                for got, want in zip(results(_flash, on_device), results(attend_in_buckets, inputs), strict=True)
            )
        except torch.cuda.OutOfMemoryError:
            raise
        except RuntimeError:
            return False
