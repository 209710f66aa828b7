"""Reductions over groups that are given by where they start, along the last axis of `indptr`."""

import torch
from torch import Tensor

from .segment_coo import gather_coo, segment_coo, segment_max_coo, segment_min_coo


def _groups(src: Tensor, indptr: Tensor, length: int) -> Tensor:
    """The group of each of `length` items. Those outside all groups go into one more."""
    leading = list(src.shape[: indptr.dim() - 1])
    bounds = indptr.long().expand(leading + [indptr.size(-1)]).contiguous()  # noqa: RUF005
    places = torch.arange(length, device=src.device).expand(leading + [length]).contiguous()  # noqa: RUF005
    return (torch.searchsorted(bounds, places, right=True) - 1) % max(indptr.size(-1), 1)


def _kept(found: Tensor, indptr: Tensor, out: Tensor | None) -> Tensor:
    kept = found.narrow(indptr.dim() - 1, 0, max(indptr.size(-1) - 1, 0)).contiguous()
    return kept if out is None else out.copy_(kept)


def segment_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum") -> Tensor:
    groups = _groups(src, indptr, src.size(indptr.dim() - 1))
    return _kept(segment_coo(src, groups, None, max(indptr.size(-1), 1), reduce), indptr, out)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    dim = indptr.dim() - 1
    length = out.size(dim) if out is not None else int(indptr.flatten()[-1]) if indptr.numel() > 0 else 0
    return gather_coo(src, _groups(src, indptr, length).clamp(max=src.size(dim) - 1), out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    values, places = segment_min_coo(
        src, _groups(src, indptr, src.size(indptr.dim() - 1)), None, max(indptr.size(-1), 1)
    )
    return _kept(values, indptr, out), _kept(places, indptr, None)


def segment_max_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    values, places = segment_max_coo(
        src, _groups(src, indptr, src.size(indptr.dim() - 1)), None, max(indptr.size(-1), 1)
    )
    return _kept(values, indptr, out), _kept(places, indptr, None)


segment_add_csr = segment_sum_csr
