"""Vertex attributes at each pixel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from any3d.arguments import INT32_MAX, check_limit, floats, integer, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.inputs import count_triangles, image_shape, triangles, vertices_per_image
from any3d.runtime import Kernel, Program, empty, empty_like, planner, zeros_like

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "interpolate"


@untraced
def interpolate(
    attr: Tensor,
    rast: Tensor,
    tri: Tensor,
    rast_db: Tensor | None = None,
    diff_attrs: Sequence[int] | str | None = None,
) -> tuple[Tensor, Tensor]:
    """Blend the attributes of each pixel's three vertices.

    Args:
        attr: [batch or 1, vertices, channels] or [vertices, channels].
        rast: From `rasterize`. It may have been edited: an id or an index out of range counts as background.
        tri: Indices into `attr`, [triangles, 3]. They need not be those that were rasterized.
        rast_db: From `rasterize`; needed for `diff_attrs`.
        diff_attrs: The channels whose image-space derivatives are wanted, or "all". Negative ones count from the end.

    Returns:
        The attributes, [batch, height, width, channels], and (dA/dX, dA/dY) for each of `diff_attrs`,
        [batch, height, width, 2 * len(diff_attrs)]. Both are zero on the background. Gradients reach `attr`, the u and
        v of `rast`, and `rast_db`.
    """
    attr = floats(_OP, "attr", attr)
    device = attr.device
    rast, tri, wanted = floats(_OP, "rast", rast, device), triangles(_OP, tri, device), read_diff_attrs(diff_attrs)
    rast_db = floats(_OP, "rast_db", rast_db, device) if wanted and rast_db is not None else None
    plan = plan_interpolate(
        device, attr.shape, rast.shape, tri.shape, None if rast_db is None else rast_db.shape, wanted
    )
    return Interpolate.call(attr, rast, tri, rast_db, plan)


class _Plan(NamedTuple):
    device: torch.device
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    sizes: tuple[int, ...]
    """The trailing arguments of both kernels, which end with the number of pixels."""
    forward: Kernel
    backward: Kernel


def read_diff_attrs(diff_attrs: Any) -> tuple[int, ...] | str:
    if diff_attrs is None:
        return ()
    if isinstance(diff_attrs, str) and diff_attrs == "all":
        return diff_attrs
    if isinstance(diff_attrs, str) or not hasattr(diff_attrs, "__iter__"):
        raise ValueError(f"{_OP}: diff_attrs must be None, 'all' or a list of channels, got {diff_attrs!r}")
    return tuple(integer(_OP, "each of diff_attrs", channel) for channel in diff_attrs)


@planner
def plan_interpolate(
    device: torch.device, attr: Size, rast: Size, tri: Size, rast_db: Size | None, wanted: tuple[int, ...] | str
) -> _Plan:
    if len(attr) not in (2, 3) or attr[-1] == 0:
        raise shape_error(_OP, "attr", "[batch, vertices, channels] or [vertices, channels], with channels > 0", attr)
    check_limit(_OP, "the number of vertices in attr", attr[-2], INT32_MAX)
    (batch, height, width), count, channels = image_shape(_OP, rast), count_triangles(_OP, tri), attr[-1]
    listed = list(range(channels) if isinstance(wanted, str) else wanted)
    if not all(-channels <= channel < channels for channel in listed):
        raise ValueError(f"{_OP}: diff_attrs must name channels from {-channels} to {channels - 1}, got {listed}")
    if listed and rast_db is None:
        raise ValueError(f"{_OP}: rast_db must be given together with diff_attrs, got None")
    if rast_db is not None and rast_db != rast:
        raise shape_error(_OP, "rast_db", f"{list(rast)} like rast", rast_db)

    defines: dict[str, Any] = {"CHANNELS": channels, "DIFFS": len(listed)}
    if (listed := [channel % channels for channel in listed]) != list(range(len(listed))):
        defines["DIFF_ATTRS"] = ",".join(map(str, listed))
    shapes = (batch, height, width, channels), (batch, height, width, 2 * len(listed))
    sizes = count, attr[-2], vertices_per_image(_OP, "attr", attr, batch), height * width, batch * height * width
    return _Plan(
        device, shapes, sizes, *(_PROGRAM.kernel(f"{_OP}_{way}", device, **defines) for way in ("forward", "backward"))
    )


class Interpolate(KernelFunction):
    @staticmethod
    def compute(attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Tensor | None, plan: _Plan) -> tuple[Tensor, Tensor]:
        device, (shape, shape_da), sizes, kernel, _ = plan
        out, out_da = empty(*shape, device=device), empty(*shape_da, device=device)
        kernel.launch_unchecked(sizes[-1], attr, rast, tri, rast_db, out, out_da, *sizes)
        return out, out_da

    @staticmethod
    def forward(
        ctx: Any, attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Tensor | None, plan: _Plan
    ) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(attr, rast, tri, rast_db)
        ctx.plan = plan
        return Interpolate.compute(attr, rast, tri, rast_db, plan)

    @staticmethod
    def gradients(ctx: Any, grad_out: Tensor | None, grad_out_da: Tensor | None) -> tuple[Tensor | None, ...]:
        (attr, rast, tri, rast_db), (device, _, sizes, _, kernel) = ctx.saved_tensors, ctx.plan
        wants_attr, wants_rast, _, wants_db, _ = ctx.needs_input_grad
        grad_attr = zeros_like(attr, device) if wants_attr else None
        grad_rast = empty_like(rast, device) if wants_rast else None
        grad_rast_db = empty_like(rast, device) if wants_db else None
        kernel.launch(
            sizes[-1], attr, rast, tri, rast_db, grad_out, grad_out_da, grad_attr, grad_rast, grad_rast_db, *sizes
        )
        return grad_attr, grad_rast, None, grad_rast_db, None
