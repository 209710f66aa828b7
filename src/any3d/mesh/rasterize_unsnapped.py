"""Which triangle each pixel sees, by the rules that software rasterizers and texture bakers have."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from any3d.mesh.inputs import MAX_EXTENT, check_mesh
from any3d.mesh.visibility import count_tiles, plan_drawing
from any3d.op import Op, floats, indices, op, output
from any3d.op.arguments import read_resolution
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "rasterize_unsnapped"
_VIEWPORT = "scale_x", "scale_y", "shift_x", "shift_y"


def rasterize_unsnapped(
    pos: Tensor,
    tri: Tensor,
    resolution: Sequence[int],
    *,
    viewport: Sequence[float] | None = None,
    near: float = -1.0,
    depth_step: float = 0.0,
    min_depths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`rasterize` with no subpixel grid, no clipping and no gradient. A sample on an edge counts as inside.

    The least z/w wins, and of equal ones the earlier triangle. A vertex with a negative w is projected like any other.

    Args:
        pos: [batch, vertices, 4].
        tri: [triangles, 3]. A triangle with no area, a bad index or a vertex that is not finite is skipped.
        resolution: (height, width).
        viewport: (scale_x, scale_y, shift_x, shift_y). Column j is sampled where x/w * scale_x + shift_x = j, and the
            rows likewise. By default those are the centres of the pixels of `rasterize`.
        near: A fragment with a lesser z/w is dropped. There is no far plane.
        depth_step: Unless it is 0, depths are compared in whole steps of this size from `near`.
        min_depths: [batch, height, width], a further `near` for each pixel.

    Returns:
        The triangle index + 1, as int32 [batch, height, width], and the perspective-correct weights of its corners,
        as [batch, height, width, 3]. Both are zero on the background.
    """
    height, width = read_resolution(_OP, resolution, MAX_EXTENT)
    viewport = (width / 2, height / 2, (width - 1) / 2, (height - 1) / 2) if viewport is None else viewport
    if len(viewport) != len(_VIEWPORT):
        raise ValueError(f"{_OP}: viewport must be ({', '.join(_VIEWPORT)}), got {viewport}")
    return RasterizeUnsnapped.call(pos, tri, min_depths, height, width, *map(float, (*viewport, near, depth_step)))


@op(
    _OP,
    pos=floats("batch vertices 4"),
    tri=indices("triangles 3"),
    min_depths=floats("batch height width").optional,
    height=int,
    width=int,
    scale_x=float,
    scale_y=float,
    shift_x=float,
    shift_y=float,
    near=-1.0,
    depth_step=0.0,
    returns={"ids": output("batch height width", torch.int32), "weights": output("batch height width 3")},
)
class RasterizeUnsnapped(Op):
    def measure(self) -> None:
        read_resolution(_OP, (self.height, self.width), MAX_EXTENT)
        count_tiles(_OP, self.height, self.width)
        check_mesh(_OP, self.triangles, "pos", self.vertices)
        for name in *_VIEWPORT, "near", "depth_step":
            if not math.isfinite(value := getattr(self, name)):
                raise ValueError(f"{_OP}: {name} must be finite, got {value}")
        if self.depth_step < 0:
            raise ValueError(f"{_OP}: depth_step must be at least 0, got {self.depth_step}")

    def plan(self) -> None:
        scene = {name: getattr(self, name) for name in ("triangles", "vertices", "width", "height", *_VIEWPORT)}
        depths, pixels = {"near": self.near, "depth_step": self.depth_step}, self.batch * self.height * self.width
        self.drawing = plan_drawing(_KERNELS, _OP, self.device, self.batch, self.triangles, {}, **scene, **depths)
        self.resolve = _KERNELS.kernel(f"{_OP}_resolve", self.device).bind(pixels, **scene, pixels=pixels)

    def forward(self, pos: Tensor, tri: Tensor, min_depths: Tensor | None, ids: Tensor, weights: Tensor) -> None:
        cells = self.drawing.new_cells()
        for draw in self.drawing.launches:
            draw(pos, tri, min_depths, cells)
        self.resolve(pos, tri, cells, ids, weights)
