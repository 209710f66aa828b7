"""Summing a tall matrix over its rows, which PyTorch does slowly on a GPU, and with a buffer several times its size."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op.arguments import FLOATS
from any3d.runtime import Program, empty
from any3d.runtime.signature import C_TYPES

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_STEP = 128


def sum_rows(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """`matrix.sum(0).to(dtype)` for a contiguous tensor."""
    if matrix.dtype not in FLOATS or not matrix.numel():
        return matrix.sum(0).to(dtype)
    rows, *row = matrix.shape
    is_last, columns, device = rows <= _STEP, matrix.numel() // rows, matrix.device
    sums = empty(*row, dtype=dtype, device=device) if is_last else empty(-(-rows // _STEP), *row, device=device)
    kernel = _KERNELS.kernel("sum_rows", device, FROM=C_TYPES[matrix.dtype], TO=C_TYPES[sums.dtype])
    kernel.launch_unchecked(sums.numel(), matrix, sums, rows, columns, _STEP)
    return sums if is_last else sum_rows(sums, dtype)
