"""Faces with any number of corners, as a tensor."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.rows import Rows

from .utils import NonHomogeneousMeshError, mesh_handler_naive_triangulate


def pack(path: Path, polygons: Rows, triangulate: bool) -> tuple[Tensor, Tensor]:
    """The faces, and for each the polygon that it came from. As in kaolin, a polygon is cut as a fan."""
    values, counts = (torch.from_numpy(each).long() for each in polygons)
    sizes = counts.unique().tolist() or [3]
    if sizes[0] < 3:
        raise ValueError(f"{path} has a face with fewer than 3 corners")
    if triangulate and sizes != [3]:
        return mesh_handler_naive_triangulate(values, counts, values)[2], torch.repeat_interleave(counts - 2)
    if len(sizes) > 1:
        raise NonHomogeneousMeshError(f"{path} mixes faces with {sizes} corners; pass triangulate=True")
    return values.unflatten(0, (len(counts), sizes[0])), torch.arange(len(counts))


def check_indices(path: Path, what: str, indices: Tensor, count: int, least: int = 0) -> None:
    if indices.numel() and not least <= indices.min() <= indices.max() < count:
        raise ValueError(f"{path} is damaged: a face names one of the {what} that is not among its {count}")
