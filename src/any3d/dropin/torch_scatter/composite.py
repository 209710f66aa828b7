"""What is made of several scatters."""

import torch
from torch import Tensor

from .scatter import group_sizes, scatter, scatter_mean, scatter_sum
from .utils import broadcast


def _at_items(values: Tensor, src: Tensor, index: Tensor, dim: int) -> Tensor:
    return values.gather(dim, broadcast(index, src, dim))


def _below_peak(src: Tensor, index: Tensor, dim: int, dim_size: int | None) -> Tensor:
    return src - _at_items(scatter(src.detach(), index, dim, None, dim_size, "max"), src, index, dim)


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None) -> Tensor:
    weights = _below_peak(src, index, dim, dim_size).exp()
    return weights / _at_items(scatter_sum(weights, index, dim, None, dim_size), src, index, dim)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    shifted = _below_peak(src, index, dim, dim_size)
    return shifted - _at_items((scatter_sum(shifted.exp(), index, dim, None, dim_size) + eps).log(), src, index, dim)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty group gives 0, or keeps what `out` has. In the others, `out` is one more term."""
    size = dim_size if out is None else out.size(dim)
    peaks = scatter(src.detach(), index, dim, None, size, "max").nan_to_num(neginf=0.0)
    sums = scatter_sum((src - _at_items(peaks, src, index, dim)).exp(), index, dim, None, size)
    logs = (sums + eps).log() + peaks
    if out is None:
        return logs.masked_fill(sums == 0, 0)
    return out.copy_(torch.logaddexp(logs, out.clone()).where(sums != 0, out))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    size = dim_size if out is None else out.size(dim)
    gaps = src - _at_items(scatter_mean(src, index, dim, None, size), src, index, dim)
    squares = scatter_sum(gaps * gaps, index, dim, out, size)
    counts = (group_sizes(index, squares, dim) - int(unbiased)).clamp(min=1)
    return (squares / (counts + 1e-6)).sqrt().to(src.dtype)
