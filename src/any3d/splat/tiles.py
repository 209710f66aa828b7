"""Each tile's splats, sorted front to back."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit
from any3d.autograd import untraced
from any3d.runtime import Program, empty, zeros
from any3d.splat.project import Splats

TILE = 16

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_MOST_FOR_ONE_BLOCK = 2**15


class TileLists(NamedTuple):
    ranges: Tensor
    """(start, end) in `keys` for each tile of each image, row by row."""
    keys: Tensor
    """int64, with a splat's flat index in the low 32 bits."""
    tile_size: int
    columns: int
    rows: int


@untraced
def list_tiles(splats: Splats, width: int, height: int, inria: bool, jitter: Tensor | None) -> TileLists:
    """Reads one record back from the device: the list's length, and that of its longest tile."""
    radii, means2d, depths, shapes, colors = splats
    device, shape, columns, rows = depths.device, depths.shape, -(-width // TILE), -(-height // TILE)
    count, tiles = shape.numel(), shape[:-1].numel() * columns * rows
    check_limit("blend", "the number of 16 x 16 tiles in all images", tiles, INT32_MAX)
    ranges = zeros(2 * tiles + 2, dtype=torch.int64, device=device)
    inputs = radii, means2d, depths, shapes, colors, jitter, ranges
    sizes = count, shape[-1], 0 if colors is None else colors.shape[-1], columns, rows, inria

    visit, sort = _PROGRAM.kernel("tiles_visit", device), _PROGRAM.kernel("tiles_sort", device)
    visit.launch(count, *inputs, None, *sizes)
    _PROGRAM.kernel("tiles_reserve", device).launch(tiles, ranges, tiles)
    total, longest = ranges[-2:].tolist()
    keys = empty(total, dtype=torch.int64, device=device)
    if total:
        visit.launch(count, *inputs, keys, *sizes)
        # A tile that holds much of a large scene would keep one block busy long after the rest. There are few such.
        most = max(_MOST_FOR_ONE_BLOCK, total // 256)
        sort.launch(tiles * sort.block, ranges, keys, tiles, most)
        if longest > most:
            pairs = ranges[:-2].view(-1, 2)
            for start, end in pairs[pairs[:, 1] - pairs[:, 0] > most].tolist():
                keys[start:end] = keys[start:end].sort().values
    return TileLists(ranges, keys, TILE, columns, rows)
