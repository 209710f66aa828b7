"""Faces with any number of corners, as a tensor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .utils import NonHomogeneousMeshError


def pack(path: Path, polygons: Sequence[Sequence[Any]], triangulate: bool) -> tuple[Tensor, Tensor]:
    """The faces, and for each the polygon that it came from."""
    sizes = {len(polygon) for polygon in polygons}
    if min(sizes, default=3) < 3:
        raise ValueError(f"{path} has a face with fewer than 3 corners")
    if triangulate and sizes != {3}:
        fans = [(i, (p[0], p[k - 1], p[k])) for i, p in enumerate(polygons) for k in range(2, len(p))]
        return torch.tensor([fan for _, fan in fans]).long(), torch.tensor([i for i, _ in fans]).long()
    if len(sizes) > 1:
        raise NonHomogeneousMeshError(f"{path} mixes faces with {sorted(sizes)} corners; pass triangulate=True")
    return torch.tensor(polygons).long(), torch.arange(len(polygons))


def check_indices(path: Path, what: str, indices: Tensor, count: int, least: int = 0) -> None:
    if indices.numel() and not least <= indices.min() <= indices.max() < count:
        raise ValueError(f"{path} is damaged: a face names one of the {what} that is not among its {count}")
