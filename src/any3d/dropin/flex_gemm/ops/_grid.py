"""FlexGEMM's way of giving a grid."""

from collections.abc import Sequence

import torch
from torch import Tensor


def read_shape(op: str, shape: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """The sizes of the axes and of the batch."""
    if len(shape) != 5:
        raise ValueError(f"{op}: shape must be (batch, channels, x, y, z), got {tuple(shape)}")
    return tuple(shape[2:]), shape[0]


def as_indices(coords: Tensor) -> Tensor:
    """The original takes coordinates of any integer type."""
    is_narrow = isinstance(coords, Tensor) and not coords.is_floating_point() and coords.dtype is not torch.int64
    return coords.int() if is_narrow else coords
