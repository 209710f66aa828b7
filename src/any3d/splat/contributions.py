"""Which splats each pixel would blend, for renderers that do the blending themselves."""

import functools
import math
from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, floats, long_indices, op, output
from any3d.primitives.lists import OrderedLists
from any3d.primitives.segments import segment_ids
from any3d.runtime import Program
from any3d.splat.tiles import TileLists, check_lists

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def contributions(
    means2d: Tensor, shapes: Tensor, transmittances: Tensor, lists: TileLists, first: int, end: int
) -> tuple[Tensor, Tensor]:
    """Flat indices of splats and of pixels, pixel by pixel and front to back, for entries [first, end) of each tile.

    `transmittances` [..., height, width] is what the entries before them have left.
    """
    return Contributions.call(means2d, shapes, transmittances, *lists, first, end)


@op(
    "contributions",
    means2d=floats("*splats 2"),
    shapes=floats("*splats 4"),
    transmittances=floats("*images height width"),
    ranges=long_indices("*bounds"),
    keys=long_indices("?entries"),
    tile_size=int,
    columns=int,
    rows=int,
    first=int,
    end=int,
    returns={"splat_ids": output("?pairs", torch.int64), "pixel_ids": output("?pairs", torch.int64)},
)
class Contributions(Op):
    def measure(self) -> None:
        check_lists(self, math.prod(self.images))

    def plan(self) -> None:
        pixels = self.shapes["transmittances"].numel()
        sizes = {"splats": self.splats.numel(), "pixels": pixels, "width": self.width, "height": self.height}
        kernel = _KERNELS.kernel(self.name, self.device, CHANNELS=0, DEPTH=1, INRIA=0)
        self.visit = kernel.bind(pixels, **sizes, tile_size=self.tile_size, columns=self.columns, rows=self.rows)
        self.lists = OrderedLists(pixels, self.device)

    def forward(
        self,
        means2d: Tensor,
        shapes: Tensor,
        transmittances: Tensor,
        ranges: Tensor,
        keys: Tensor,
        first: int,
        end: int,
    ) -> dict[str, Tensor]:
        inputs, span = (means2d, shapes, transmittances, ranges, keys), {"first": max(first, 0), "end": end}
        starts, found = self.lists.fill(functools.partial(self.visit, *inputs, entries=len(keys), **span), torch.int64)
        return {"splat_ids": found, "pixel_ids": segment_ids(starts, len(found))}
