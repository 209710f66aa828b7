"""Segments that lie end to end. `starts` has where each begins, and then where the last ends. See segments.h."""

import torch
from torch import Tensor


def segment_ids(starts: Tensor, total: int) -> Tensor:
    """[total]: the segment that holds each item. The last entry of `starts` may be left out."""
    return torch.searchsorted(starts, torch.arange(total, device=starts.device), right=True) - 1
