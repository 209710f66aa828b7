"""Attention over a batch of sequences of one length."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_efficient_attention, can_use_flash_attention
from torch.nn.attention import SDPBackend
from torch.utils.checkpoint import checkpoint

from any3d.attention.options import Options, nothing_attended, read_qkv
from any3d.attention.tiles import Tiling, attend_in_tiles
from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error

_OP = "attend"
_NO_GROUPS = (False,) if torch.__version__ >= "2.5" else ()  # the argument enable_gqa, where there is one
_CHUNK_SCORES = 2**25
_LEAST_CHUNK_QUERIES = 32
_LEAST_WINDOWS = 3  # with fewer along the keys, gathering them into tiles saves nothing
_LEAST_TILE, _LARGEST_TILE = 32, 1024
_MAX_BATCH = 2**15  # the fused kernels put the batch on an axis of the grid that ends at 65,535


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    *,
    causal: bool = False,
    window: tuple[int | None, int | None] | None = None,
    align: str = "end",
    scale: float | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """softmax(q kᵀ * scale + bias) v for each head. A query that sees no key gives zeros.

    Args:
        q: [batch, queries, heads, size].
        k, v: [batch, keys, heads, size]. They may have fewer heads, each shared by as many consecutive heads of `q`,
            and `v` another size.
        bias: Anything that broadcasts to [batch, heads, queries, keys].
        causal: Whether a query sees no key after its own place.
        window: How many keys a query sees before and after its own place. None is all. With both, the time is
            linear in the tokens.
        align: What its place is where the lengths differ: with "end" the last query has that of the last key, as in
            flash_attn, and with "start" the first has that of the first, as in PyTorch.
        scale: By default 1 / sqrt(size).

    Returns:
        [batch, queries, heads, the size of v]
    """
    q, k, v = read_qkv(_OP, q, k, v, ("batch", "tokens"))
    options = Options.read(_OP, causal, window, align, scale, dropout)
    if bias is not None:
        check_tensor(_OP, "bias", bias, q.device, ALL_FLOATS)
        scores = q.shape[0], q.shape[2], q.shape[1], k.shape[1]
        if bias.ndim > 4 or any(n not in (1, full) for n, full in zip(bias.shape[::-1], scores[::-1], strict=False)):
            raise shape_error(_OP, "bias", f"{list(scores)}, or one that broadcasts to it", bias)
        bias = bias.to(q.dtype)[(None,) * (4 - bias.ndim)].expand(-1, -1, -1, scores[3])
    return attend_with(q, k, v, bias, options)


def attend_with(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Options) -> Tensor:
    """`attend` for checked arguments. `mask` has four axes, and is a bias or says which keys are real."""
    if not (q.numel() and v.numel()):
        return nothing_attended(q, k, v)
    if len(q) > _MAX_BATCH:
        masks = _split(mask, _MAX_BATCH, 0, len(q))
        parts = zip(q.split(_MAX_BATCH), k.split(_MAX_BATCH), v.split(_MAX_BATCH), masks, strict=True)
        return torch.cat([attend_with(*part, options) for part in parts])

    least, greatest = options.band(q.shape[1], k.shape[1])
    if least is not None and greatest is not None and _LEAST_WINDOWS * (greatest - least + _LEAST_TILE) < k.shape[1]:
        return _in_windows(q, k, v, mask, least, greatest, options)
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    causal = greatest == 0 and mask is None  # as PyTorch means it
    if least is None and (greatest is None or causal) and is_fused(q, k, v, mask, options.dropout, causal):
        out = F.scaled_dot_product_attention(q, k, v, mask, options.dropout, causal, scale=options.scale)
    else:
        out = _in_chunks(q, k, v, mask, options)
    return out.transpose(1, 2).contiguous()


def is_fused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, causal: bool) -> bool:
    """Whether PyTorch would do this without storing the scores. On Radeon cards it often would not."""
    if torch.compiler.is_compiling():  # it cannot trace PyTorch's own choice, but it can these questions
        if not q.is_cuda:
            return dropout == 0 and q.shape[-1] == v.shape[-1] and (mask is None or not mask.requires_grad)
        call = SDPAParams(q, k, v, mask, dropout, causal, *_NO_GROUPS)
        return can_use_flash_attention(call) or can_use_efficient_attention(call)
    return torch._fused_sdp_choice(q, k, v, mask, dropout, causal) != SDPBackend.MATH.value


def _in_windows(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, least: int, greatest: int, options: Options
) -> Tensor:
    """Each tile of queries meets only the keys that its windows reach, so the time is linear in the tokens."""
    (queries, keys), width = (q.shape[1], k.shape[1]), greatest - least + 1
    tile = min(max(width // 32 * 16, _LEAST_TILE), _LARGEST_TILE)
    firsts = torch.arange(0, queries, tile, device=q.device)[:, None]
    own, reached = (
        firsts + torch.arange(count, device=q.device) for count in (tile, -(-(tile + width - 1) // 16) * 16)
    )
    tiling = Tiling(
        own.where(own < queries, -1), reached + least, (own + least).clamp(min=0), (own + greatest).clamp(max=keys - 1)
    )
    unwindowed = functools.partial(attend_with, options=options._replace(before=None, after=None))
    return attend_in_tiles(unwindowed, q, k, v, [tiling], mask)


def _in_chunks(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Options) -> Tensor:
    """A few queries at a time. The backward pass computes each chunk's scores again, so none are kept."""
    (batch, heads, queries, _), keys = q.shape, k.shape[2]
    step = max(_CHUNK_SCORES // (batch * heads * keys), _LEAST_CHUNK_QUERIES)
    chunk = functools.partial(_chunk, band=options.band(queries, keys), options=options)
    if step >= queries:
        return chunk(q, k, v, mask, 0)
    if torch.is_grad_enabled():
        chunk = functools.partial(checkpoint, chunk, use_reentrant=False, preserve_rng_state=options.dropout > 0)
    parts = zip(q.split(step, 2), _split(mask, step, 2, queries), range(0, queries, step), strict=True)
    return torch.cat([chunk(part, k, v, part_mask, first) for part, part_mask, first in parts], 2)


def _chunk(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    first: int,
    band: tuple[int | None, int | None],
    options: Options,
) -> Tensor:
    (least, greatest), blind = band, None
    if band != (None, None):
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device)
        seen = seen if least is None else seen.triu_(first + least)
        seen = seen if greatest is None else seen.tril_(first + greatest)
        if mask is not None and mask.dtype is torch.bool:
            seen, mask = seen & mask, None
        blind = ~seen.any(-1, keepdim=True)
        seen |= blind  # some versions of PyTorch give NaN for a query that sees nothing
        mask = seen if mask is None else mask.where(seen, -torch.inf)
    out = F.scaled_dot_product_attention(q, k, v, mask, options.dropout, scale=options.scale)
    return out if blind is None else out.masked_fill(blind, 0)


def _split(mask: Tensor | None, step: int, axis: int, length: int) -> list[Tensor | None]:
    if mask is None or mask.shape[axis] == 1:
        return [mask] * -(-length // step)
    return list(mask.split(step, axis))
