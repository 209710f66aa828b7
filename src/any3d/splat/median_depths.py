"""The depth at which a pixel becomes half opaque, as SplaTAM's rasterizer gives it. It has no gradient."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, floats, long_indices, op, output
from any3d.op.arguments import INT32_MAX, check_limit
from any3d.runtime import Program
from any3d.splat.tiles import TILE, check_lists

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


@op(
    "median_depths",
    means2d=floats("1 N 2"),
    shapes=floats("1 N 4"),
    depths=floats("1 N"),
    ranges=long_indices("*bounds"),
    keys=long_indices("?entries"),
    tile_size=int,
    columns=int,
    rows=int,
    width=int,
    height=int,
    beyond=float,  # for a pixel that never gets so far
    returns={"medians": output("1 height width")},
)
class MedianDepths(Op):
    def measure(self) -> None:
        check_limit(self.name, "the number of splats", self.N, INT32_MAX)
        check_lists(self, 1)

    def plan(self) -> None:
        kernel, blocks = (
            _KERNELS.kernel(self.name, self.device),
            self.columns * self.rows * (-(-self.tile_size // TILE)) ** 2,
        )
        sizes = {name: getattr(self, name) for name in ("beyond", "width", "height", "tile_size", "columns", "rows")}
        self.launch = kernel.bind(blocks * kernel.block, splats=self.N, **sizes)

    def forward(
        self, means2d: Tensor, shapes: Tensor, depths: Tensor, ranges: Tensor, keys: Tensor, medians: Tensor
    ) -> None:
        self.launch(means2d, shapes, depths, ranges, keys, medians, entries=keys.numel())
