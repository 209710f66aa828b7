"""Checking a tensor's form."""

from collections.abc import Sequence

import torch
from torch import Tensor


def check_tensor(
    tensor: Tensor,
    shape: Sequence[int | None] | None = None,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
    throw: bool = True,
) -> bool:
    """Whether the tensor is as described. None fits anything, in a shape too. With `throw`, a misfit is an error."""
    error: Exception
    if shape is not None and not _fits(tensor.shape, shape):
        error = ValueError(f"the tensor must have shape {list(shape)}, got {list(tensor.shape)}")
    elif dtype not in (None, tensor.dtype):
        error = TypeError(f"the tensor must be {dtype}, got {tensor.dtype}")
    elif device is not None and torch.device(device) not in (tensor.device, torch.device(tensor.device.type)):
        error = TypeError(f"the tensor must be on {device}, got {tensor.device}")
    else:
        return True
    if throw:
        raise error
    return False


def _fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return len(shape) == len(wanted) and all(want in (None, size) for size, want in zip(shape, wanted, strict=True))
