"""Filtered texture lookups."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.mesh.inputs import bind_spans, is_narrow
from any3d.mesh.mip import BuildMip, Mip, TexelGradients, lay_out, pack_levels, read_max_level
from any3d.op import Op, op, output, trained
from any3d.op.arguments import FLOATS, blamed_on, check_tensor, choose, shape_error
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "texture"
_FILTERS = {
    "nearest": "NEAREST",
    "linear": "LINEAR",
    "linear-mipmap-nearest": "MIPMAP_NEAREST",
    "linear-mipmap-linear": "MIPMAP_LINEAR",
}
_BOUNDARIES = {"wrap": "WRAP", "clamp": "CLAMP", "zero": "ZERO", "cube": "CUBE"}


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
    uv_da, bias, modes, max_level = _read_modes(uv_da, mip_level_bias, filter_mode, boundary_mode, max_mip_level)
    mips, max_level, levels_follow = levels_of(
        _OP, tex, mip if "MIPMAP" in modes[0] else None, boundary_mode == "cube", max_level
    )
    return Texture.call(tex, mips, uv, uv_da, bias, *modes, max_level, levels_follow)


def _read_modes(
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


def levels_of(op: str, tex: Tensor, mip: Any, cube: bool, max_level: int) -> tuple[Tensor | None, int, bool]:
    """The levels in one buffer, the last that may be used, and whether they follow from `tex`."""
    if mip is None:
        try:
            return BuildMip.call(tex, cube, max_level) if max_level else None, max_level, True
        except (TypeError, ValueError) as error:
            raise blamed_on(op, error) from None
    check_tensor(op, "tex", tex, None, FLOATS)
    if isinstance(mip, Mip):
        if mip.texture_shape != tex.shape or mip.texels.device != tex.device:
            raise ValueError(
                f"{op}: mip must be built from a texture like tex, {list(tex.shape)} on {tex.device}, "
                f"got one for {list(mip.texture_shape)} on {mip.texels.device}"
            )
        return mip.texels, min(max_level, max(mip.last_level, 0)), True
    if not isinstance(mip, (list, tuple)):
        raise TypeError(f"{op}: mip must be a prebuilt mip stack or a list of tensors, got {type(mip).__name__}")
    return pack_levels(op, mip, tex, lay_out(op, tex.shape, cube, max_level)), min(max_level, len(mip)), False


@op(
    _OP,
    tex=trained("*texture"),
    mips=trained("mip_floats").optional,
    uv=trained("*coordinates"),
    uv_da=trained("*derivatives").optional,
    bias=trained("*biases").optional,
    filter=str,
    boundary=str,
    max_level=int,
    levels_follow=bool,  # whether `mips` follow from the texture, and so pass their gradient on to it
    returns={"out": output("*image channels")},
)
class Texture(Op):
    def measure(self) -> None:
        choose(_OP, "filter", self.filter, dict.fromkeys(_FILTERS.values()))
        choose(_OP, "boundary", self.boundary, dict.fromkeys(_BOUNDARIES.values()))
        self.pyramid = lay_out(_OP, self.texture, self.boundary == "CUBE", self.max_level)
        components = 3 if self.boundary == "CUBE" else 2
        if len(self.coordinates) != 4 or self.coordinates[3] != components:
            raise shape_error(_OP, "uv", f"[batch, height, width, {components}]", self.coordinates)
        self.image, self.channels = self.coordinates[:3], self.pyramid.channels
        if self.texture[0] not in (1, batch := self.image[0]):
            raise ValueError(
                f"{_OP}: the batch size of tex must be 1 or {batch} like that of uv, got {self.texture[0]}"
            )
        for name, label, shape in (
            ("uv_da", "uv_da", (*self.image, 2 * components)),
            ("bias", "mip_level_bias", self.image),
        ):
            if self.shapes.get(name, shape) != shape:
                raise shape_error(_OP, label, f"{list(shape)} to go with uv", self.shapes[name])
        if (mips := self.shapes.get("mips", torch.Size([0])))[0] < self.pyramid.mip_floats:
            raise shape_error(_OP, "mip.texels", f"[at least {self.pyramid.mip_floats}]", mips)

    def plan(self) -> None:
        defines = {"CHANNELS": self.channels, "FILTER": self.filter, "BOUNDARY": self.boundary}
        pixels, pyramid = self.image.numel(), self.pyramid
        sizes = {"last_level": pyramid.last_level, "pixels_per_texture": self.image[1:].numel(), "pixels": pixels}
        defines["NARROW"] = is_narrow(*self.shapes.values(), pyramid.all_floats)
        ahead, back = (_KERNELS.kernel(f"{_OP}_{way}", self.device, **defines) for way in ("forward", "backward"))
        self.ahead = ahead.bind(pixels, **pyramid.first_level, **sizes)
        self.back = bind_spans(back, pixels, **pyramid.first_level, **sizes)

    def forward(
        self, tex: Tensor, mips: Tensor | None, uv: Tensor, uv_da: Tensor | None, bias: Tensor | None, out: Tensor
    ) -> None:
        self.ahead(tex, mips, uv, uv_da, bias, out)

    @functools.cached_property
    def texel_gradients(self) -> TexelGradients:
        return TexelGradients(
            self.texture, self.pyramid, self.shapes.get("mips", [0])[0], self.levels_follow, self.device
        )

    def backward(
        self,
        wanted: set[str],
        tex: Tensor,
        mips: Tensor | None,
        uv: Tensor,
        uv_da: Tensor | None,
        bias: Tensor | None,
        grad_out: Tensor,
        grad_uv: Tensor | None,
        grad_uv_da: Tensor | None,
        grad_bias: Tensor | None,
    ) -> dict[str, Tensor | None]:
        grad_texels = self.texel_gradients.new() if "tex" in wanted or "mips" in wanted else None
        self.back(tex, mips, uv, uv_da, bias, grad_out, grad_texels, grad_uv, grad_uv_da, grad_bias)
        if grad_texels is None:
            return {}
        grad_tex = self.texel_gradients.of_texture(grad_texels)
        return {"tex": grad_tex, "mips": grad_texels[grad_tex.numel() :] if "mips" in wanted else None}
