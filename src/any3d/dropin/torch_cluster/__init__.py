"""torch_cluster 1.6.3's searches among points, over `any3d.points`."""

import torch
from torch import Tensor

from any3d import points
from any3d.op.arguments import ALL_FLOATS, check_tensor

from ._searches import grid_cluster, knn, knn_graph, nearest, radius, radius_graph, starts_of

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]
__version__ = "1.6.3"


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    return _fps(src, batch, ratio, random_start, batch_size, ptr)


@torch.jit.ignore
def _fps(
    src: Tensor,
    batch: Tensor | None,
    ratio: Tensor | float | None,
    random_start: bool,
    batch_size: int | None,
    ptr: Tensor | list[int] | None,
) -> Tensor:
    check_tensor("fps", "src", src, None, ALL_FLOATS)
    starts = starts_of("fps", src, batch, batch_size) if ptr is None else torch.as_tensor(ptr, device=src.device)
    ratios = torch.as_tensor(0.5 if ratio is None else ratio, dtype=torch.float32, device=src.device)
    if not ((ratios > 0) & (ratios <= 1)).all():
        raise ValueError(f"fps: ratio must be above 0 and at most 1, got {ratio}")
    lengths = starts.diff()
    counts = (lengths.float() * ratios).ceil().long().minimum(lengths)
    first = torch.randint(2**62, lengths.shape, device=src.device) % lengths.clamp(min=1) if random_start else None
    return points.farthest_points((src[:, None] if src.ndim == 1 else src.flatten(1)).float(), counts, starts, first)
