"""The nearest points that cover each pixel."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, Zeros, floats, indices, op, output, trained
from any3d.op.arguments import FLOATS, INT32_MAX, check_limit, check_tensor, integer, read_resolution
from any3d.primitives.lists import OrderedLists
from any3d.runtime import Program, allocator

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "rasterize_points"
_MAX_EXTENT = 2**20


def rasterize_points(
    points: Tensor, radii: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, *, points_per_pixel: int = 8
) -> tuple[Tensor, Tensor, Tensor]:
    """Draws points as discs, with the conventions of `rasterize_fragments`. A point with a negative depth is skipped.

    Args:
        points: [points, 3]: x and y on the screen, and the depth. They get a gradient.
        radii: [points], on the screen.
        ranges: [batch, 2], the first point and the count of each image, in ascending order. By default there is one.

    Returns:
        The int32 indices, the depths, and the squared distances to the pixel's centre. Each is
        [batch, height, width, points_per_pixel], nearest first, and -1 where a pixel has no more.
    """
    check_tensor(_OP, "points", points, None, FLOATS)
    ranges = torch.tensor([[0, *points.shape[:1]]], device=points.device) if ranges is None else ranges
    size = read_resolution(_OP, resolution, _MAX_EXTENT)
    return RasterizePoints.call(points, radii, ranges, *size, integer(_OP, "points_per_pixel", points_per_pixel))


@op(
    _OP,
    points=trained("count 3"),
    radii=floats("count"),
    ranges=indices("batch 2"),
    height=int,
    width=int,
    per_pixel=int,
    returns={
        "ids": output("batch height width per_pixel", torch.int32),
        "depths": output("batch height width per_pixel"),
        "distances": output("batch height width per_pixel"),
    },
)
class RasterizePoints(Op):
    def measure(self) -> None:
        read_resolution(_OP, (self.height, self.width), _MAX_EXTENT)
        check_limit(_OP, "the number of points", self.count, INT32_MAX)
        if not 1 <= self.per_pixel <= INT32_MAX:
            raise ValueError(f"{_OP}: points_per_pixel must be from 1 to {INT32_MAX}, got {self.per_pixel}")

    def plan(self) -> None:
        count, insert, resolve, back = (
            _KERNELS.kernel(f"{_OP}_{step}", self.device) for step in ("count", "insert", "resolve", "backward")
        )
        size, slots = {"width": self.width, "height": self.height}, self.shapes["ids"].numel()
        self.count_runs = count.bind(self.count, count=self.count, images=self.batch, **size)
        size["per_pixel"] = self.per_pixel
        self.insert = insert.bind(
            min(insert.resident_threads, 64 * self.count), count=self.count, images=self.batch, **size
        )
        self.resolve, self.back = (
            resolve.bind(slots, count=slots, **size),
            back.bind(slots, count=slots, point_count=self.count, **size),
        )
        self.runs, self.new_slots = (
            OrderedLists(self.count, self.device),
            allocator((slots,), torch.int64, self.device, zeroed=True),
        )

    def forward(
        self, points: Tensor, radii: Tensor, ranges: Tensor, ids: Tensor, depths: Tensor, distances: Tensor
    ) -> None:
        starts, slots = self.runs.count(lambda starts: self.count_runs(points, radii, ranges, starts)), self.new_slots()
        self.insert(points, radii, ranges, starts, slots)
        self.resolve(points, slots, ids, depths, distances)

    def backward(
        self, points: Tensor, ids: Tensor, grad_depths: Tensor | None, grad_distances: Tensor | None, grad_points: Zeros
    ) -> None:
        self.back(points, ids, grad_depths, grad_distances, grad_points)
