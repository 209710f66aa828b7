"""Summing a tall matrix over its rows, which PyTorch does slowly on a GPU, and with a buffer several times its size."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from any3d.op.arguments import FLOATS
from any3d.runtime import Program, allocator, planner
from any3d.runtime.memory import rows_allocator
from any3d.runtime.signature import C_TYPES

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_STEP = 128


@planner
def plan_sum_rows(
    row: torch.Size, source: torch.dtype, target: torch.dtype, device: torch.device
) -> Callable[[Tensor], Tensor]:
    """`matrix.sum(0).to(target)` for contiguous tensors of dtype `source`, with any number of rows of shape `row`."""
    new_sums, new_parts = allocator(row, target, device), rows_allocator(row, torch.float32, device)
    columns = row.numel()

    def launch(reads: torch.dtype, writes: torch.dtype) -> Callable[..., None]:
        """The kernel is not compiled with the plan, since inference never needs it."""
        return _KERNELS.kernel("sum_rows", device, FROM=C_TYPES[reads], TO=C_TYPES[writes]).launch_unchecked

    def sum_rows(matrix: Tensor) -> Tensor:
        rows, dtype = matrix.shape[0], source
        if dtype not in FLOATS or not rows * columns:
            return matrix.sum(0).to(target)
        while rows > _STEP:
            parts = new_parts(fewer := -(-rows // _STEP))
            launch(dtype, torch.float32)(fewer * columns, matrix, parts, rows, columns, _STEP)
            matrix, rows, dtype = parts, fewer, torch.float32
        launch(dtype, target)(columns, matrix, sums := new_sums(), rows, columns, _STEP)
        return sums

    return sum_rows
