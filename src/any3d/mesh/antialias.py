"""Smooth silhouettes, and the gradients that move them."""

import numbers
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from any3d.arguments import floats, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.inputs import count_triangles, count_vertices, image_shape, triangles, vertices_per_image
from any3d.mesh.topology import Topology, index_edges, table_sizes
from any3d.runtime import Kernel, Program, empty, empty_like, planner, zeros_like

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "antialias"
_TILE_WIDTH, _TILE_HEIGHT = 32, 8
_NUMBERS = float, numbers.Real, Tensor


@untraced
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
    color = floats(_OP, "color", color)
    device = color.device
    rast, pos, tri = floats(_OP, "rast", rast, device), floats(_OP, "pos", pos, device), triangles(_OP, tri, device)
    plan = plan_antialias(device, color.shape, rast.shape, pos.shape, tri.shape)
    if not isinstance(pos_gradient_boost, _NUMBERS):
        raise TypeError(f"{_OP}: pos_gradient_boost must be a number, got {pos_gradient_boost!r}")
    topology = index_edges(tri, plan.sizes[0], device) if topology is None else check_topology(topology, tri)
    # The image is not continuous in `rast`. Inside a tuple, it does not make autograd visit the op that produced it.
    return Antialias.call(color, pos, (rast, tri, topology), plan, float(pos_gradient_boost))


class _Plan(NamedTuple):
    device: torch.device
    pixels: int
    threads: int
    sizes: tuple[int, ...]
    """The trailing arguments of both kernels, which start with the number of triangles."""
    forward: Kernel
    backward: Kernel


@planner
def plan_antialias(device: torch.device, color: Size, rast: Size, pos: Size, tri: Size) -> _Plan:
    (batch, height, width), vertices, count = (
        image_shape(_OP, rast),
        count_vertices(_OP, pos),
        count_triangles(_OP, tri),
    )
    if len(color) != 4 or color[:3] != rast[:3] or color[3] == 0:
        raise shape_error(_OP, "color", f"[{batch}, {height}, {width}, channels] to go with rast", color)
    sizes = count, vertices, vertices_per_image(_OP, "pos", pos, batch), width, height, batch
    forward, backward = (_PROGRAM.kernel(f"{_OP}_{way}", device, CHANNELS=color[3]) for way in ("forward", "backward"))
    tiles = batch * -(-height // _TILE_HEIGHT) * -(-width // _TILE_WIDTH)
    return _Plan(device, batch * height * width, tiles * forward.block, sizes, forward, backward)


def check_topology(topology: Any, tri: Tensor) -> Topology:
    if not isinstance(topology, Topology):
        raise TypeError(f"{_OP}: topology must be a prebuilt topology or None, got {type(topology).__name__}")
    if topology.triangles != tri.shape[0] or topology.table.device != tri.device:
        raise ValueError(
            f"{_OP}: topology must be built from tri, {tri.shape[0]} triangles on {tri.device}, "
            f"got one for {topology.triangles} on {topology.table.device}"
        )
    count, buckets, table = topology
    if (buckets, table.numel()) != table_sizes(count) or table.dtype is not torch.int32 or not table.is_contiguous():
        raise ValueError(
            f"{_OP}: topology must come from build_topology, got {buckets} buckets for {count} triangles "
            f"in a {table.dtype} table of {list(table.shape)}"
        )
    return topology


_Scene = tuple[Tensor, Tensor, Topology]  # rast, tri and their topology


class Antialias(KernelFunction):
    @staticmethod
    def compute(
        color: Tensor, pos: Tensor, scene: _Scene, plan: _Plan, boost: float, blends: Tensor | None = None
    ) -> Tensor:
        (rast, tri, (_, buckets, table)), (device, _, threads, sizes, kernel, _) = scene, plan
        out = empty_like(color, device)
        kernel.launch_unchecked(threads, color, rast, pos, tri, table, out, blends, buckets, *sizes)
        return out

    @staticmethod
    def forward(ctx: Any, color: Tensor, pos: Tensor, scene: _Scene, plan: _Plan, boost: float) -> Tensor:
        blends = empty(plan.pixels, dtype=torch.uint8, device=plan.device)
        ctx.save_for_backward(color, scene[0], pos, scene[1], blends)
        ctx.call = plan, boost
        return Antialias.compute(color, pos, scene, plan, boost, blends)

    @staticmethod
    def gradients(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        saved = color, _, pos, _, _ = ctx.saved_tensors
        (device, _, threads, sizes, _, kernel), boost = ctx.call
        wants_color, wants_pos, _, _, _ = ctx.needs_input_grad
        grad_color = empty_like(color, device) if wants_color else None
        grad_pos = zeros_like(pos, device) if wants_pos else None
        kernel.launch(threads, *saved, grad_out, grad_color, grad_pos, boost, *sizes)
        return grad_color, grad_pos, None, None, None
