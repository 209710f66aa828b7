"""Smooth silhouettes, and the gradients that move them."""

import numbers
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.arguments import floats, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.inputs import positions, raster, triangles, vertices_per_image
from any3d.mesh.topology import Topology, index_edges
from any3d.runtime import Program, empty, empty_like, zeros_like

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
    rast, pos, tri = raster(_OP, rast, device), positions(_OP, pos, device), triangles(_OP, tri, device)
    (batch, height, width, _), shape = rast.shape, color.shape
    if len(shape) != 4 or shape != (batch, height, width, shape[3]) or shape[3] == 0:
        raise shape_error(_OP, "color", f"[{batch}, {height}, {width}, channels] to go with rast", color)
    if not isinstance(pos_gradient_boost, _NUMBERS):
        raise TypeError(f"{_OP}: pos_gradient_boost must be a number, got {pos_gradient_boost!r}")
    per_image = vertices_per_image(_OP, "pos", pos, batch)
    topology = index_edges(tri) if topology is None else _check_topology(topology, tri)

    tiles = batch * -(-height // _TILE_HEIGHT) * -(-width // _TILE_WIDTH)
    call = _Call(
        topology, float(pos_gradient_boost), tiles, (tri.shape[0], pos.shape[-2], per_image, width, height, batch)
    )
    # The image is not continuous in `rast`. Detached, it does not make autograd visit the op that produced it.
    return _Antialias.call(color, rast.detach() if rast.requires_grad else rast, pos, tri, call)


class _Call(NamedTuple):
    topology: Topology
    boost: float
    tiles: int
    sizes: tuple[int, ...]
    """The trailing arguments of both kernels."""


def _check_topology(topology: Any, tri: Tensor) -> Topology:
    if not isinstance(topology, Topology):
        raise TypeError(f"{_OP}: topology must be a prebuilt topology or None, got {type(topology).__name__}")
    if topology.triangles != tri.shape[0] or topology.table.device != tri.device:
        raise ValueError(
            f"{_OP}: topology must be built from tri, {tri.shape[0]} triangles on {tri.device}, "
            f"got one for {topology.triangles} on {topology.table.device}"
        )
    return topology


class _Antialias(KernelFunction):
    @staticmethod
    def compute(
        color: Tensor, rast: Tensor, pos: Tensor, tri: Tensor, call: _Call, blends: Tensor | None = None
    ) -> Tensor:
        device, (_, buckets, table) = color.device, call.topology
        out = empty_like(color, device)
        kernel = _PROGRAM.kernel("antialias_forward", device, CHANNELS=color.shape[3])
        kernel.launch(call.tiles * kernel.block, color, rast, pos, tri, table, out, blends, buckets, *call.sizes)
        return out

    @staticmethod
    def forward(ctx: Any, color: Tensor, rast: Tensor, pos: Tensor, tri: Tensor, call: _Call) -> Tensor:
        blends = empty(rast.numel() // 4, dtype=torch.uint8, device=color.device)
        ctx.save_for_backward(color, rast, pos, tri, blends)
        ctx.call = call[1:]  # without the topology, which can then be freed
        return _Antialias.compute(color, rast, pos, tri, call, blends)

    @staticmethod
    def gradients(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        saved = color, _, pos, _, _ = ctx.saved_tensors
        device, (boost, tiles, sizes) = color.device, ctx.call
        wants_color, _, wants_pos, _, _ = ctx.needs_input_grad
        grad_color = empty_like(color, device) if wants_color else None
        grad_pos = zeros_like(pos, device) if wants_pos else None
        kernel = _PROGRAM.kernel("antialias_backward", device, CHANNELS=color.shape[3])
        kernel.launch(tiles * kernel.block, *saved, grad_out, grad_color, grad_pos, boost, *sizes)
        return grad_color, None, grad_pos, None, None
