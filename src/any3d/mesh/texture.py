"""Filtered texture lookups."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from any3d.arguments import choose, floats, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.mesh.mip import (
    Mip,
    MipPlan,
    lay_out,
    mip_backward,
    mip_forward,
    pack_levels,
    plan_mips,
    read_max_level,
)
from any3d.runtime import Kernel, Program, empty, empty_like, planner, zeros, zeros_like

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
    uv_da, bias, modes, max_level = read_modes(uv_da, mip_level_bias, filter_mode, boundary_mode, max_mip_level)
    tex = floats(_OP, "tex", tex)
    device = tex.device
    uv = floats(_OP, "uv", uv, device)
    uv_da = None if uv_da is None else floats(_OP, "uv_da", uv_da, device)
    bias = None if bias is None else floats(_OP, "mip_level_bias", bias, device)
    mips, levels_follow = None, True
    if mip is not None and "MIPMAP" in modes[0]:
        mips, max_level, levels_follow = read_mip(mip, tex, modes[1] == "CUBE", max_level)
    shapes = tex.shape, uv.shape, None if uv_da is None else uv_da.shape, None if bias is None else bias.shape
    plan = plan_texture(device, *shapes, modes, max_level, levels_follow)
    if plan.mips is not None:
        if mips is None:
            mips = mip_forward(tex, plan.mips)
        elif (mips := floats(_OP, "mip.texels", mips)).ndim != 1 or mips.numel() < plan.mips.floats:
            raise shape_error(_OP, "mip.texels", f"[at least {plan.mips.floats}]", mips)
    return Texture.call(tex, mips, uv, uv_da, bias, plan)


def read_modes(
    uv_da: Any, bias: Any, filter_mode: str, boundary_mode: str, max_mip_level: int | None
) -> tuple[Any, Any, tuple[str, str], int]:
    """`uv_da` and `bias` if they are used, the kernel's names for the two modes, and the last level to use."""
    if (filter_mode != "auto" or bias is not None) and isinstance(uv_da, Tensor) and uv_da.shape[-1:] == (0,):
        uv_da = None  # what `interpolate` returns without `diff_attrs`
    chooses_level = uv_da is not None or bias is not None
    if filter_mode == "auto":
        filter_mode = "linear-mipmap-linear" if chooses_level else "linear"
    modes = choose(_OP, "filter_mode", filter_mode, _FILTERS), choose(_OP, "boundary_mode", boundary_mode, _BOUNDARIES)
    max_level = read_max_level(_OP, max_mip_level)
    if "mipmap" not in filter_mode:
        return None, None, modes, 0
    if not chooses_level:
        raise ValueError(f"{_OP}: filter_mode {filter_mode!r} needs uv_da or mip_level_bias, got neither")
    return uv_da, bias, modes, max_level


def read_mip(mip: Any, tex: Tensor, cube: bool, max_level: int) -> tuple[Tensor | None, int, bool]:
    """The levels in one buffer, the last that may be used, and whether they follow from `tex`."""
    if isinstance(mip, Mip):
        if mip.texture_shape != tex.shape or mip.texels.device != tex.device:
            raise ValueError(
                f"{_OP}: mip must be built from a texture like tex, {list(tex.shape)} on {tex.device}, "
                f"got one for {list(mip.texture_shape)} on {mip.texels.device}"
            )
        return mip.texels, min(max_level, max(mip.last_level, 0)), True
    if not isinstance(mip, (list, tuple)):
        raise TypeError(f"{_OP}: mip must be a prebuilt mip stack or a list of tensors, got {type(mip).__name__}")
    return pack_levels(_OP, mip, tex, lay_out(_OP, tex.shape, cube, max_level)), min(max_level, len(mip)), False


class _Plan(NamedTuple):
    device: torch.device
    shape: tuple[int, ...]
    sizes: tuple[int, ...]
    """The trailing arguments of both kernels, which end with the number of pixels."""
    forward: Kernel
    backward: Kernel
    mips: MipPlan | None
    """If there are levels that follow from the texture, and so pass their gradient on to it."""


@planner
def plan_texture(
    device: torch.device,
    tex: Size,
    uv: Size,
    uv_da: Size | None,
    bias: Size | None,
    modes: tuple[str, str],
    max_level: int,
    levels_follow: bool,
) -> _Plan:
    pyramid, components = lay_out(_OP, tex, modes[1] == "CUBE", max_level), 3 if len(tex) == 5 else 2
    if len(uv) != 4 or uv[3] != components:
        raise shape_error(_OP, "uv", f"[batch, height, width, {components}]", uv)
    image = batch, height, width = uv[:3]
    if tex[0] not in (1, batch):
        raise ValueError(f"{_OP}: the batch size of tex must be 1 or {batch} like that of uv, got {tex[0]}")
    for name, shape, expected in (("uv_da", uv_da, (*image, 2 * components)), ("mip_level_bias", bias, image)):
        if shape is not None and shape != expected:
            raise shape_error(_OP, name, f"{list(expected)} to go with uv", shape)

    defines = {"CHANNELS": pyramid.channels, "FILTER": modes[0], "BOUNDARY": modes[1]}
    forward, backward = (_PROGRAM.kernel(f"{_OP}_{way}", device, **defines) for way in ("forward", "backward"))
    sizes = *pyramid[:4], height * width, batch * height * width
    mips = plan_mips(device, pyramid) if levels_follow and pyramid.last_level else None
    return _Plan(device, (*image, pyramid.channels), sizes, forward, backward, mips)


class Texture(KernelFunction):
    @staticmethod
    def compute(
        tex: Tensor, mips: Tensor | None, uv: Tensor, uv_da: Tensor | None, bias: Tensor | None, plan: _Plan
    ) -> Tensor:
        device, shape, sizes, kernel, _, _ = plan
        out = empty(*shape, device=device)
        kernel.launch_unchecked(sizes[-1], tex, mips, uv, uv_da, bias, out, *sizes)
        return out

    @staticmethod
    def forward(
        ctx: Any, tex: Tensor, mips: Tensor | None, uv: Tensor, uv_da: Tensor | None, bias: Tensor | None, plan: _Plan
    ) -> Tensor:
        ctx.save_for_backward(tex, mips, uv, uv_da, bias)
        ctx.plan = plan
        return Texture.compute(tex, mips, uv, uv_da, bias, plan)

    @staticmethod
    def gradients(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs = tex, mips, uv, uv_da, bias = ctx.saved_tensors
        device, _, sizes, _, kernel, mip_plan = ctx.plan
        wants_tex, wants_mips, wants_uv, wants_da, wants_bias, _ = ctx.needs_input_grad
        grad_texels = grad_tex = grad_mips = None
        if (wants_tex or wants_mips) and mips is not None:
            grad_texels = zeros(tex.numel() + mips.numel(), device=device)
            grad_tex = grad_texels.as_strided(tex.shape, tex.stride()) if wants_tex else None
            grad_mips = grad_texels[tex.numel() :] if wants_mips else None
        elif wants_tex:
            grad_texels = grad_tex = zeros_like(tex, device)
        grad_uv = empty_like(uv, device) if wants_uv else None
        grad_da = empty_like(uv_da, device) if wants_da else None
        grad_bias = empty_like(bias, device) if wants_bias else None
        kernel.launch(sizes[-1], *inputs, grad_out, grad_texels, grad_uv, grad_da, grad_bias, *sizes)
        if grad_texels is not None and mip_plan is not None:
            mip_backward(grad_texels, mip_plan)
        return grad_tex, grad_mips, grad_uv, grad_da, grad_bias, None
