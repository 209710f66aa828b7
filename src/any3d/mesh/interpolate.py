"""Vertex attributes at each pixel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, floats, integer, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.inputs import raster, triangles, vertices_per_image
from any3d.runtime import Program, empty, empty_like, zeros_like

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
    device, shape = attr.device, attr.shape
    if len(shape) not in (2, 3) or shape[-1] == 0:
        raise shape_error(_OP, "attr", "[batch, vertices, channels] or [vertices, channels], with channels > 0", attr)
    check_limit(_OP, "the number of vertices in attr", shape[-2], INT32_MAX)
    rast, tri = raster(_OP, rast, device), triangles(_OP, tri, device)
    batch, height, width, _ = rast.shape

    defines = _read_diff_attrs(diff_attrs, shape[-1])
    if defines["DIFFS"]:
        if rast_db is None:
            raise ValueError(f"{_OP}: rast_db must be given together with diff_attrs, got None")
        rast_db = floats(_OP, "rast_db", rast_db, device)
        if rast_db.shape != rast.shape:
            raise shape_error(_OP, "rast_db", f"{list(rast.shape)} like rast", rast_db)
    else:
        rast_db = None

    per_image = vertices_per_image(_OP, "attr", attr, batch)
    call = _Call(defines, (tri.shape[0], shape[-2], per_image, height * width, batch * height * width))
    return _Interpolate.call(attr, rast, tri, rast_db, call)


class _Call(NamedTuple):
    defines: dict[str, Any]
    sizes: tuple[int, ...]
    """The trailing arguments of both kernels, which end with the number of pixels."""


def _read_diff_attrs(diff_attrs: Any, channels: int) -> dict[str, Any]:
    if diff_attrs is None:
        return {"CHANNELS": channels, "DIFFS": 0}
    if isinstance(diff_attrs, str) and diff_attrs == "all":
        return {"CHANNELS": channels, "DIFFS": channels}
    if isinstance(diff_attrs, str) or not hasattr(diff_attrs, "__iter__"):
        raise ValueError(f"{_OP}: diff_attrs must be None, 'all' or a list of channels, got {diff_attrs!r}")
    listed = [integer(_OP, "each of diff_attrs", channel) for channel in diff_attrs]
    if not all(-channels <= channel < channels for channel in listed):
        raise ValueError(f"{_OP}: diff_attrs must name channels from {-channels} to {channels - 1}, got {listed}")
    listed = [channel % channels for channel in listed]
    if listed == list(range(len(listed))):
        return {"CHANNELS": channels, "DIFFS": len(listed)}
    return {"CHANNELS": channels, "DIFFS": len(listed), "DIFF_ATTRS": ",".join(map(str, listed))}


class _Interpolate(KernelFunction):
    @staticmethod
    def compute(attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Tensor | None, call: _Call) -> tuple[Tensor, Tensor]:
        device, (batch, height, width, _) = attr.device, rast.shape
        out = empty(batch, height, width, call.defines["CHANNELS"], device=device)
        out_da = empty(batch, height, width, 2 * call.defines["DIFFS"], device=device)
        kernel = _PROGRAM.kernel("interpolate_forward", device, **call.defines)
        kernel.launch(call.sizes[-1], attr, rast, tri, rast_db, out, out_da, *call.sizes)
        return out, out_da

    @staticmethod
    def forward(
        ctx: Any, attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Tensor | None, call: _Call
    ) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(attr, rast, tri, rast_db)
        ctx.call = call
        return _Interpolate.compute(attr, rast, tri, rast_db, call)

    @staticmethod
    def gradients(ctx: Any, grad_out: Tensor | None, grad_out_da: Tensor | None) -> tuple[Tensor | None, ...]:
        attr, rast, tri, rast_db = ctx.saved_tensors
        device, (defines, sizes) = attr.device, ctx.call
        wants_attr, wants_rast, _, wants_db, _ = ctx.needs_input_grad
        grad_attr = zeros_like(attr, device) if wants_attr else None
        grad_rast = empty_like(rast, device) if wants_rast else None
        grad_rast_db = empty_like(rast, device) if wants_db else None
        kernel = _PROGRAM.kernel("interpolate_backward", device, **defines)
        kernel.launch(
            sizes[-1], attr, rast, tri, rast_db, grad_out, grad_out_da, grad_attr, grad_rast, grad_rast_db, *sizes
        )
        return grad_attr, grad_rast, None, grad_rast_db, None
