"""Reductions over groups in any order. TorchScript can compile them, as it can the original's."""

import torch
from torch import Tensor

from .utils import broadcast


def _filled(src: Tensor, index: Tensor, dim: int, dim_size: int | None, value: int) -> Tensor:
    shape = list(src.shape)
    shape[dim] = dim_size if dim_size is not None else int(index.max()) + 1 if index.numel() > 0 else 0
    return src.new_full(shape, value)


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    result = _filled(src, index, dim, dim_size, 0) if out is None else out
    return result.scatter_add_(dim, broadcast(index, src, dim), src)


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    result = _filled(src, index, dim, dim_size, 1) if out is None else out
    return result.scatter_reduce_(dim, broadcast(index, src, dim), src, "prod")


def group_sizes(index: Tensor, sums: Tensor, dim: int) -> Tensor:
    """At least 1 each. They are counted in integers, since half precision stops at 2048."""
    axis = min(dim + sums.dim() if dim < 0 else dim, index.dim() - 1)
    return broadcast(scatter_sum(torch.ones_like(index), index, axis, None, sums.size(dim)).clamp(min=1), sums, dim)


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    sums = scatter_sum(src, index, dim, out, dim_size)
    counts = group_sizes(index, sums, dim)
    return sums.div_(counts) if sums.is_floating_point() else sums.div_(counts, rounding_mode="floor")


def _extreme(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, way: str
) -> tuple[Tensor, Tensor]:
    """The first of equal values wins, and alone gets the gradient. An empty group's position is past the end."""
    best = _filled(src, index, dim, dim_size, 0) if out is None else out.detach()
    length, groups = src.size(dim), broadcast(index, src, dim)
    best = best.scatter_reduce(dim, groups, src.detach(), way, include_self=out is not None)
    is_best = (src == best.gather(dim, groups)) | (src != src)
    places = broadcast(torch.arange(length, device=src.device), src, dim).masked_fill(~is_best, length)
    winners = torch.full_like(best, length, dtype=torch.int64).scatter_reduce_(dim, groups, places, "amin")
    if length > 0:
        best = src.gather(dim, winners.clamp(max=length - 1)).where(winners < length, best)
    else:
        best = best + src.sum().to(best.dtype)  # so that it has a gradient all the same
    return best if out is None else out.copy_(best), winners


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, index, dim, out, dim_size, "amin")


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, index, dim, out, dim_size, "amax")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    if reduce in ["min", "max"]:
        return _extreme(src, index, dim, out, dim_size, "a" + reduce)[0]
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce not in ["sum", "add"]:
        raise ValueError(f"scatter: reduce must be sum, add, mul, mean, min or max, got {reduce}")
    return scatter_sum(src, index, dim, out, dim_size)


scatter_add = scatter_sum
