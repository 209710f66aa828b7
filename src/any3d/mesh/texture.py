"""Filtered texture lookups."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from any3d.arguments import choose, floats, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.mip import Mip, Pyramid, mip_backward, mip_floats, mip_forward, pack_levels, read_texture
from any3d.runtime import Program, empty, empty_like, zeros

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "texture"
_FILTERS = {
    "nearest": "NEAREST",
    "linear": "LINEAR",
    "linear-mipmap-nearest": "MIPMAP_NEAREST",
    "linear-mipmap-linear": "MIPMAP_LINEAR",
}
_BOUNDARIES = {"wrap": "WRAP", "clamp": "CLAMP", "zero": "ZERO", "cube": "CUBE"}


@untraced
def texture(
    tex: Tensor,
    uv: Tensor,
    uv_da: Tensor | None = None,
    mip_level_bias: Tensor | None = None,
    mip: Mip | Sequence[Tensor] | None = None,
    filter_mode: str = "auto",
    boundary_mode: str = "wrap",
    max_mip_level: int | None = None,
) -> Tensor:
    """Sample a texture or a cube map. Texel i of n has its centre at (i + 0.5) / n, and u runs along the width.

    Args:
        tex: [batch or 1, height, width, channels], or [batch or 1, 6, size, size, channels] for "cube".
        uv: [batch, height, width, 2], or directions [batch, height, width, 3] for "cube". A non-finite coordinate or a
            zero direction gives zeros and no gradient.
        uv_da: The image-space derivatives of `uv` as `interpolate` gives them, which choose the mip level.
        mip_level_bias: [batch, height, width], added to the level. Without `uv_da` it is the level.
        mip: The levels after the first, from `build_mip` or as a list. By default they are built from `tex`. Listed
            levels get gradients of their own, and pass none to `tex`.
        filter_mode: "nearest", "linear", "linear-mipmap-nearest" or "linear-mipmap-linear". "auto" is the last if
            `uv_da` or `mip_level_bias` is given, and "linear" if not. The first two do not use the mip arguments.
        boundary_mode: "wrap", "clamp", "zero" or "cube".
        max_mip_level: The last level to use.

    Returns:
        [batch, height, width, channels]. Gradients reach every tensor that the filter is continuous in.
    """
    if isinstance(uv_da, Tensor) and uv_da.shape[-1:] == (0,) and (filter_mode != "auto" or mip_level_bias is not None):
        uv_da = None  # what `interpolate` returns without `diff_attrs`
    chooses_level = uv_da is not None or mip_level_bias is not None
    if filter_mode == "auto":
        filter_mode = "linear-mipmap-linear" if chooses_level else "linear"
    filter_name = choose(_OP, "filter_mode", filter_mode, _FILTERS)
    boundary_name = choose(_OP, "boundary_mode", boundary_mode, _BOUNDARIES)
    tex, pyramid = read_texture(_OP, tex, boundary_mode == "cube", max_mip_level)
    uv = _read_uv(uv, tex)

    mips, own_levels = None, False
    if "mipmap" in filter_mode:
        if not chooses_level:
            raise ValueError(f"{_OP}: filter_mode {filter_mode!r} needs uv_da or mip_level_bias, got neither")
        uv_da = _read_per_pixel("uv_da", uv_da, uv, 2 * uv.shape[3])
        mip_level_bias = _read_per_pixel("mip_level_bias", mip_level_bias, uv)
        mips, pyramid = _read_mip(mip, tex, pyramid)
        own_levels = mip is not None and not isinstance(mip, Mip)
    else:
        uv_da, mip_level_bias, pyramid = None, None, pyramid.limited(0)

    batch, height, width, _ = uv.shape
    defines = {"CHANNELS": pyramid.channels, "FILTER": filter_name, "BOUNDARY": boundary_name}
    call = _Call(pyramid, own_levels, defines, (*pyramid[:4], height * width, batch * height * width))
    return _Texture.call(tex, mips, uv, uv_da, mip_level_bias, call)


class _Call(NamedTuple):
    pyramid: Pyramid
    own_levels: bool
    defines: dict[str, Any]
    sizes: tuple[int, ...]
    """The trailing arguments of both kernels, which end with the number of pixels."""


def _read_uv(uv: Any, tex: Tensor) -> Tensor:
    uv = floats(_OP, "uv", uv, tex.device)
    shape, components = uv.shape, 3 if tex.ndim == 5 else 2
    if len(shape) != 4 or shape[3] != components:
        raise shape_error(_OP, "uv", f"[batch, height, width, {components}]", uv)
    if tex.shape[0] not in (1, shape[0]):
        raise ValueError(f"{_OP}: the batch size of tex must be 1 or {shape[0]} like that of uv, got {tex.shape[0]}")
    return uv


def _read_per_pixel(name: str, value: Any, uv: Tensor, *components: int) -> Tensor | None:
    if value is None:
        return None
    value = floats(_OP, name, value, uv.device)
    batch, height, width, _ = uv.shape
    if value.shape != (batch, height, width, *components):
        raise shape_error(_OP, name, f"{[batch, height, width, *components]} to go with uv", value)
    return value


def _read_mip(mip: Any, tex: Tensor, pyramid: Pyramid) -> tuple[Tensor | None, Pyramid]:
    if mip is None:
        return mip_forward(tex, pyramid), pyramid
    if isinstance(mip, Mip):
        if mip.texture_shape != tex.shape or mip.texels.device != tex.device:
            raise ValueError(
                f"{_OP}: mip must be built from a texture like tex, {list(tex.shape)} on {tex.device}, "
                f"got one for {list(mip.texture_shape)} on {mip.texels.device}"
            )
        return mip.texels, pyramid.limited(mip.last_level)
    if not isinstance(mip, list | tuple):
        raise TypeError(f"{_OP}: mip must be a prebuilt mip stack or a list of tensors, got {type(mip).__name__}")
    return pack_levels(_OP, mip, tex, pyramid), pyramid.limited(len(mip))


class _Texture(KernelFunction):
    @staticmethod
    def compute(
        tex: Tensor, mips: Tensor | None, uv: Tensor, uv_da: Tensor | None, bias: Tensor | None, call: _Call
    ) -> Tensor:
        device, sizes, (batch, height, width, _) = tex.device, call.sizes, uv.shape
        out = empty(batch, height, width, call.pyramid.channels, device=device)
        kernel = _PROGRAM.kernel("texture_forward", device, **call.defines)
        kernel.launch(sizes[-1], tex, mips, uv, uv_da, bias, out, *sizes)
        return out

    @staticmethod
    def forward(
        ctx: Any, tex: Tensor, mips: Tensor | None, uv: Tensor, uv_da: Tensor | None, bias: Tensor | None, call: _Call
    ) -> Tensor:
        ctx.save_for_backward(tex, mips, uv, uv_da, bias)
        ctx.call = call
        return _Texture.compute(tex, mips, uv, uv_da, bias, call)

    @staticmethod
    def gradients(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs = tex, mips, uv, uv_da, bias = ctx.saved_tensors
        device, (pyramid, own_levels, defines, sizes) = tex.device, ctx.call
        wants_tex, wants_mips, wants_uv, wants_da, wants_bias, _ = ctx.needs_input_grad
        grad_texels = grad_tex = grad_mips = None
        if wants_tex or wants_mips:
            grad_texels = zeros(tex.numel() + (mips.numel() if wants_mips else mip_floats(pyramid)), device=device)
            grad_tex = grad_texels.as_strided(tex.shape, tex.stride()) if wants_tex else None
            grad_mips = grad_texels[tex.numel() :] if wants_mips else None
        grad_uv = empty_like(uv, device) if wants_uv else None
        grad_da = empty_like(uv_da, device) if wants_da else None
        grad_bias = empty_like(bias, device) if wants_bias else None
        kernel = _PROGRAM.kernel("texture_backward", device, **defines)
        kernel.launch(sizes[-1], *inputs, grad_out, grad_texels, grad_uv, grad_da, grad_bias, *sizes)
        if grad_texels is not None and pyramid.last_level and not own_levels:
            mip_backward(grad_texels, pyramid)
        return grad_tex, grad_mips, grad_uv, grad_da, grad_bias, None
