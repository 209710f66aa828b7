"""Smooth silhouettes, and the gradients that move them."""

import numbers
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.mesh.inputs import check_image, check_mesh, is_narrow, vertices_per_image
from any3d.mesh.topology import Topology
from any3d.op import Op, Zeros, floats, indices, op, output, trained
from any3d.op.arguments import shape_error
from any3d.primitives.edge_table import EdgeTables, table_sizes
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "antialias"
_TILE_WIDTH, _TILE_HEIGHT = 32, 16
_NUMBERS = float, numbers.Real, Tensor


def antialias(
    color: Tensor,
    rast: Tensor,
    pos: Tensor,
    tri: Tensor,
    topology: Topology | None = None,
    pos_gradient_boost: float = 1.0,
) -> Tensor:
    """Blend neighbouring pixels by how far a silhouette edge reaches between them.

    This is the only op through which visibility has a gradient. Triangles count as joined only where they share vertex
    indices, so every edge of a mesh with split vertices is a silhouette.

    Args:
        color: [batch, height, width, channels].
        rast: From `rasterize`.
        pos: The vertices that were rasterized.
        tri: The triangles that were rasterized.
        topology: From `build_topology(tri)`. By default it is built on each call.
        pos_gradient_boost: Multiplies the gradient of `pos`.

    Returns:
        The image, shaped like `color`. Gradients reach `color`, and the x, y and w of `pos`.
    """
    if not isinstance(pos_gradient_boost, _NUMBERS):
        raise TypeError(f"{_OP}: pos_gradient_boost must be a number, got {pos_gradient_boost!r}")
    return Antialias.call(color, pos, rast, tri, table_of(_OP, topology, tri), float(pos_gradient_boost))


def table_of(op: str, topology: Any, tri: Tensor) -> Tensor | None:
    if topology is None:
        return None
    if not isinstance(topology, Topology):
        raise TypeError(f"{op}: topology must be a prebuilt topology or None, got {type(topology).__name__}")
    if not isinstance(tri, Tensor) or tri.ndim != 2:
        return topology.table  # the op names what is wrong with `tri`
    if topology.triangles != tri.shape[0] or topology.table.device != tri.device:
        raise ValueError(
            f"{op}: topology must be built from tri, {tri.shape[0]} triangles on {tri.device}, "
            f"got one for {topology.triangles} on {topology.table.device}"
        )
    count, buckets, table = topology
    if (buckets, table.numel()) != table_sizes(count) or table.dtype is not torch.int32 or not table.is_contiguous():
        raise ValueError(
            f"{op}: topology must come from build_topology, got {buckets} buckets for {count} triangles "
            f"in a {table.dtype} table of {list(table.shape)}"
        )
    return table


def count_blocks(batch: int, height: int, width: int) -> int:
    return batch * -(-height // _TILE_HEIGHT) * -(-width // _TILE_WIDTH)


@op(
    _OP,
    color=trained("*picture"),
    pos=trained("meshes vertices 4 | vertices 4"),
    rast=floats("batch height width 4"),  # the image is not continuous in it
    tri=indices("triangles 3"),
    table=indices("length").optional,
    boost=float,
    returns={"out": output("*picture"), "blends": output("batch height width", torch.uint8, kept=True)},
)
class Antialias(Op):
    def measure(self) -> None:
        picture, image = self.picture, (self.batch, self.height, self.width)
        if len(picture) != 4 or picture[:3] != image or picture[3] == 0:
            raise shape_error(_OP, "color", "[{}, {}, {}, channels] to go with rast".format(*image), picture)
        check_mesh(_OP, self.triangles, "pos", self.vertices)
        check_image(_OP, self.height, self.width)
        self.vertices_per_image = vertices_per_image(_OP, "pos", self.shapes["pos"], self.batch)
        self.buckets, length = table_sizes(self.triangles)
        if "table" in self.shapes and self.length != length:
            raise shape_error(_OP, "table", f"[{length}], from build_topology for tri", self.shapes["table"])

    def plan(self) -> None:
        ahead, back = (
            _KERNELS.kernel(
                name, self.device, CHANNELS=self.picture[3], NARROW=is_narrow(*self.shapes.values(), 6 * self.triangles)
            )
            for name in ("antialias_forward", "antialias_backward")
        )
        threads = count_blocks(self.batch, self.height, self.width) * ahead.block
        sizes = {"triangles": self.triangles, "vertices": self.vertices, "vertices_per_image": self.vertices_per_image}
        sizes |= {"width": self.width, "height": self.height, "images": self.batch}
        self.ahead = ahead.bind(threads, **sizes, buckets=self.buckets)
        self.back = back.bind(threads, **sizes, boost=self.boost)
        self.tables = EdgeTables(self.triangles, self.device)

    def forward(
        self,
        color: Tensor,
        pos: Tensor,
        rast: Tensor,
        tri: Tensor,
        table: Tensor | None,
        out: Tensor,
        blends: Tensor | None,
    ) -> None:
        self.ahead(color, rast, pos, tri, self.tables.build(tri) if table is None else table, out, blends)

    def backward(
        self,
        color: Tensor,
        pos: Tensor,
        rast: Tensor,
        tri: Tensor,
        blends: Tensor,
        grad_out: Tensor,
        grad_color: Tensor | None,
        grad_pos: Zeros | None,
    ) -> None:
        self.back(color, rast, pos, tri, blends, grad_out, grad_color, grad_pos)
