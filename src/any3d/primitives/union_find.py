"""Sets of up to 2^30 nodes that kernels join in parallel. union_find.h describes the forest."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.runtime import Program, empty_like

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def new_forest(count: int, device: torch.device) -> Tensor:
    """Each node in a set of its own."""
    return torch.arange(0, 2 * count, 2, dtype=torch.int32, device=device)


def number_sets(forest: Tensor) -> tuple[Tensor, Tensor]:
    """The number of each node's set, in the order of the sets' lowest members, and a mask of those members."""
    count, roots = len(forest), empty_like(forest, forest.device)
    _KERNELS.launch("union_find_roots", count, forest, roots, count)
    is_root = roots == torch.arange(count, dtype=torch.int32, device=forest.device)
    return is_root.cumsum(0, dtype=torch.int32).sub_(1).index_select(0, roots), is_root
