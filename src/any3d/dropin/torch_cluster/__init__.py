"""torch_cluster 1.6.3's farthest-point sampling, over `any3d.points`."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import points
from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error

__all__ = ["fps"]
__version__ = "1.6.3"


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | Sequence[int] | None = None,
) -> Tensor:
    check_tensor("fps", "src", src, None, ALL_FLOATS)
    starts = _starts(src, batch, batch_size) if ptr is None else torch.as_tensor(ptr, device=src.device)
    ratios = torch.as_tensor(0.5 if ratio is None else ratio, dtype=torch.float32, device=src.device)
    if not ((ratios > 0) & (ratios <= 1)).all():
        raise ValueError(f"fps: ratio must be above 0 and at most 1, got {ratio}")
    lengths = starts.diff()
    counts = (lengths.float() * ratios).ceil().long().minimum(lengths)
    first = torch.randint(2**62, lengths.shape, device=src.device) % lengths.clamp(min=1) if random_start else None
    return points.farthest_points((src[:, None] if src.ndim == 1 else src.flatten(1)).float(), counts, starts, first)


def _starts(src: Tensor, batch: Tensor | None, batch_size: int | None) -> Tensor:
    if batch is None:
        return torch.tensor([0, len(src)], device=src.device)
    if batch.shape != src.shape[:1]:
        raise shape_error("fps", "batch", f"[{len(src)}]", batch)
    if (batch.diff() < 0).any():
        raise ValueError("fps: batch must be sorted, so that the clouds lie end to end")
    return F.pad(batch.bincount(minlength=batch_size or 0).cumsum(0), (1, 0)).to(src.device)
