"""Which splats each pixel would blend, for renderers that do the blending themselves."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.autograd import untraced
from any3d.runtime import Program, empty
from any3d.splat.tiles import TileLists

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))


@untraced
def contributions(
    means2d: Tensor, shapes: Tensor, transmittances: Tensor, lists: TileLists, first: int, end: int
) -> tuple[Tensor, Tensor]:
    """Flat indices of splats and of pixels, pixel by pixel and front to back, for entries [first, end) of each tile.

    `transmittances` [..., height, width] is what the entries before them have left.
    """
    device, pixels, (height, width) = means2d.device, transmittances.numel(), transmittances.shape[-2:]
    launch = _PROGRAM.kernel("contributions", device, CHANNELS=0, DEPTH=1, INRIA=0).launch
    inputs = means2d, shapes, transmittances, lists.ranges, lists.keys
    sizes = max(first, 0), end, means2d.numel() // 2, pixels, width, height, *lists[2:]
    counts = empty(pixels, dtype=torch.int64, device=device)
    launch(pixels, *inputs, counts, None, *sizes)
    pixel_ids = torch.repeat_interleave(counts)
    found = empty(len(pixel_ids), dtype=torch.int64, device=device)
    if len(found):
        launch(pixels, *inputs, counts.cumsum(0), found, *sizes)
    return found, pixel_ids
