"""Sparse convolution as gather, `torch.mm` and scatter, a chunk of rows at a time. It runs on any device."""

import torch
from torch import Tensor

from any3d.op.arguments import summing_dtype
from any3d.sparse.links import SEGMENT_ROWS, Links

MAX_ROWS = 2**19
"""PyTorch's float32 product has been reported to be wrong above this many rows on some Radeon cards."""

# The values in one chunk of features. A CPU wants them in its cache, and a GPU wants few launches.
_CHUNK_VALUES = {"cpu": 2**19, "cuda": 2**24}
_LEAST_SEGMENTS = 4  # with fewer rows, reading the weights would take longer than the product


def convolve(features: Tensor, weight: Tensor, bias: Tensor | None, links: Links, mirrored: bool) -> Tensor:
    """`weight` is [taps, in, out], with any strides. If `mirrored`, its taps are in reverse order."""
    out, wide, step = features.new_empty(links.rows, weight.shape[2]), summing_dtype(features), _chunk_rows(weight)
    for first in range(0, links.rows, step):
        part = out[first : first + step]
        total = part if part.dtype == wide else torch.empty_like(part, dtype=wide)
        total[:] = 0 if bias is None else bias
        for tap, sources, targets in links.spans(first, first + step):
            gathered, factor = features.index_select(0, sources).to(wide), weight[~tap if mirrored else tap].to(wide)
            if len(targets) == len(total):
                total.addmm_(gathered, factor)
            else:
                total.index_add_(0, targets - first, _product(gathered, factor))
        if total is not part:
            part.copy_(total)
    return out


def scatter_gradient(grad: Tensor, weight: Tensor, links: Links, rows: int) -> Tensor:
    """The gradient of `convolve`'s features, for links that cannot be reversed because rows share a cell."""
    wide, step = summing_dtype(grad), _chunk_rows(weight)
    total = grad.new_zeros(rows, weight.shape[1], dtype=wide)
    for first in range(0, links.rows, step):
        for tap, sources, targets in links.spans(first, first + step):
            total.index_add_(0, sources, _product(grad.index_select(0, targets).to(wide), weight[tap].to(wide).T))
    return total.to(grad.dtype)


def weight_gradient(features: Tensor, grad: Tensor, links: Links) -> Tensor:
    """[out, taps, in]"""
    wide = summing_dtype(features)
    total = features.new_zeros(links.taps, grad.shape[1], features.shape[1], dtype=wide)
    step = _chunk_rows(total)
    for first in range(0, links.rows, step):
        for tap, sources, targets in links.spans(first, first + step):
            total[tap].addmm_(grad.index_select(0, targets).to(wide).T, features.index_select(0, sources).to(wide))
    return total.transpose(0, 1).to(features.dtype).contiguous()


def _chunk_rows(weight: Tensor) -> int:
    segments = _CHUNK_VALUES[weight.device.type] // (SEGMENT_ROWS * max(*weight.shape[1:], 1))
    return min(max(segments, _LEAST_SEGMENTS) * SEGMENT_ROWS, MAX_ROWS)


def _product(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b, out=a.new_empty(a.shape[0], b.shape[1]))  # with `out`, autocast leaves it alone
