"""The occupied cells of a grid."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.op import arguments, untraced
from any3d.op.arguments import INT32_MAX, check_limit, integer, shape_error
from any3d.primitives.hash_set import empty_hash_set
from any3d.runtime import Program, empty_like, modes, zeros
from any3d.runtime.memory import start_reading

MAX_AXES = 4

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "Sites"


class Sites:
    """Rows of coordinates on a batch of grids, with a hash table that finds the row on a cell.

    It keeps a copy of `indices`, so nothing that is made from it can go stale. Where several rows lie on one cell, the
    first is the one that other cells see.

    Args:
        indices: [N, 1 + axes], the item of the batch and then the coordinates.
        shape: The size of the grid along each of its 1 to 4 axes.
    """

    @untraced
    def __init__(self, indices: Tensor, shape: Sequence[int], batch_size: int) -> None:
        modes.refuse_without_memory(_OP, indices)
        self.shape, self.batch_size = read_grid(_OP, shape, batch_size)
        readable = arguments.indices(_OP, "indices", indices)
        if indices.ndim != 2 or indices.shape[1] != 1 + len(self.shape):
            raise shape_error(_OP, "indices", f"[N, {1 + len(self.shape)}] on a grid of {list(self.shape)}", indices)
        self.device, self.count = indices.device, indices.shape[0]
        check_limit(_OP, "the number of rows", self.count, INT32_MAX)
        self.indices = empty_like(readable, self.device)

        self.keys, self.bits = empty_hash_set(self.count, self.device)
        cells = zeros((1 << self.bits) + 3, dtype=torch.int32, device=self.device)
        self.owners, report, self._differs = cells.split_with_sizes((1 << self.bits, 2, 1))
        grid = grid_arguments(self.shape, self.batch_size)
        insert = _PROGRAM.kernel("sites_insert", self.device).launch_unchecked
        insert(
            self.count, readable, self.indices, self.keys, self.owners, report, bits=self.bits, rows=self.count, **grid
        )
        outside, shared = report.tolist()
        self.has_duplicates = bool(shared)
        if outside:
            raise ValueError(
                f"{_OP}: indices must lie in a batch of {self.batch_size} and a grid of {list(self.shape)}, "
                f"got {indices[~outside].tolist()} in row {~outside}"
            )

    @staticmethod
    def of_keys(keys: Tensor, shape: Sequence[int], batch_size: int) -> "Sites":
        """The cells that a kernel has entered into a hash set, by the keys of grid.h. They come in sorted order."""
        numbers, columns = keys[keys != 0].sort().values - 1, []
        for size in reversed(shape):
            columns.append(numbers % size)
            numbers = numbers // size
        return Sites(torch.stack([numbers, *reversed(columns)], 1).int(), shape, batch_size)

    @untraced
    def matches(self, indices: Tensor, shape: Sequence[int], batch_size: int) -> bool:
        """Whether these arguments would give the same sites. It compares the values, and so waits for the GPU."""
        answer = self.start_matching(indices, shape, batch_size)
        return answer is not None and answer()

    def start_matching(self, indices: Tensor, shape: Sequence[int], batch_size: int) -> Callable[[], bool] | None:
        """`matches` in two steps, between which the GPU can be given more work. None if the sizes already differ."""
        same_grid = self.shape == tuple(shape) and self.batch_size == batch_size
        if not same_grid or indices.device != self.device or indices.shape != self.indices.shape:
            return None
        is_plain = type(indices) is Tensor and indices.is_contiguous() and not indices.is_neg()
        if not is_plain or indices.dtype is not torch.int32:
            return lambda: torch.equal(indices, self.indices)
        return self._compare(indices)

    def as_voxels(self) -> dict[str, Any]:
        """The arguments from which a kernel makes the `Voxels` of voxels.h, for a grid of three axes."""
        sizes = dict(zip(("size_x", "size_y", "size_z"), self.shape, strict=True))
        return {"keys": self.keys, "owners": self.owners, "bits": self.bits, **sizes}

    def _compare(self, indices: Tensor) -> Callable[[], bool]:
        """Every layer asks, and on a GPU `torch.equal` takes twice as long."""
        differs, count = self._differs, indices.numel()
        compare = _PROGRAM.kernel("sites_compare", self.device).launch_unchecked
        compare(count, self.indices, indices, differs, count)
        read = start_reading(differs, 1)

        def are_equal() -> bool:
            if not read()[0]:
                return True
            self._differs = zeros(1, dtype=torch.int32, device=self.device)  # another thread may still read the old one
            return False

        return are_equal


def read_grid(op: str, shape: Any, batch_size: Any) -> tuple[tuple[int, ...], int]:
    sizes, items = (
        tuple(integer(op, "each size of the grid", size) for size in shape),
        integer(op, "batch_size", batch_size),
    )
    if not 1 <= len(sizes) <= MAX_AXES or not all(0 <= size <= INT32_MAX for size in (*sizes, items)):
        raise ValueError(
            f"{op}: a grid has 1 to {MAX_AXES} axes, and its sizes and batch_size are 0 to {INT32_MAX}; "
            f"got a grid of {list(sizes)} and a batch of {items}"
        )
    check_limit(op, "the number of cells in the batch", items * math.prod(sizes), 2**63 - 1)
    return sizes, items


def grid_arguments(shape: tuple[int, ...], batch_size: int) -> dict[str, int]:
    """How a kernel takes a grid."""
    size0, size1, size2, size3 = *(1,) * (MAX_AXES - len(shape)), *shape
    return {"axes": len(shape), "items": batch_size, "size0": size0, "size1": size1, "size2": size2, "size3": size3}
