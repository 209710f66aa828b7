"""Splats to images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, choose, floats, indices, shape_error, shaped
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, aligned, empty, zeros
from any3d.splat.lens import read_size
from any3d.splat.project import Splats
from any3d.splat.tiles import TILE, TileLists, list_tiles

_FORWARD = Program(Path(__file__).with_name("blend.hip"))
_BACKWARD = Program(Path(__file__).with_name("blend_backward.hip"))
_OP = "blend"
_CHANNELS_PER_PASS = 16  # more would not stay in registers
_DEPTH_MODES = {None: False, "accumulated": True, "expected": True}


def blend(
    splats: Splats,
    width: int,
    height: int,
    *,
    backgrounds: Tensor | None = None,
    depth: str | None = None,
    absgrad: bool = False,
) -> tuple[Tensor, Tensor]:
    """Blend splats front to back. Row 0 is the top of the image.

    Args:
        splats: From `project`. One with a value that is not finite is left out.
        backgrounds: [..., cameras, channels], or [channels] for all.
        depth: "accumulated" adds a last channel with the sum of weight times depth, and "expected" divides it by alpha.
        absgrad: Whether the backward pass sets `splats.means2d.absgrad`, the sum of each pixel's absolute gradient.

    Returns:
        The images, [..., cameras, height, width, channels], and their alpha, [..., cameras, height, width, 1].
    """
    owner = splats.means2d
    report = (lambda value: setattr(owner, "absgrad", value)) if absgrad else None
    return blend_with(_read_splats(splats), *read_size(_OP, width, height), backgrounds, depth, report)


def blend_with(
    splats: Splats,
    width: int,
    height: int,
    backgrounds: Tensor | None,
    depth: str | None,
    report_absgrad: Callable[[Tensor], None] | None,
) -> tuple[Tensor, Tensor]:
    """`blend` for splats and a size that have been checked."""
    _, means2d, depths, shapes, colors = splats
    has_depth = choose(_OP, "depth", depth, _DEPTH_MODES)
    if colors is None and not has_depth:
        raise ValueError(f"{_OP}: splats without colours need a depth mode, got None")
    canvas = Canvas(depths.shape[:-1], width, height, list_tiles(splats, width, height, False, None), report_absgrad)
    images, alphas = blend_lists(means2d, shapes, colors, depths if has_depth else None, backgrounds, canvas)
    if depth == "expected":
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp_min(1e-10)], -1)
    return images, alphas


class Canvas(NamedTuple):
    """All that blending needs besides the tensors that get gradients."""

    images: torch.Size
    width: int
    height: int
    lists: TileLists
    report_absgrad: Callable[[Tensor], None] | None = None
    inria: bool = False
    """Inria's cap on alpha and its gradient, and images with their channels first."""
    offsets: Tensor | None = None
    """[height, width, 2], by which each pixel's sample is moved."""
    jitter: Tensor | None = None
    """The largest magnitude in `offsets`."""

    def sizes(self) -> tuple[int, tuple[int, ...]]:
        """The number of blocks, and the trailing arguments of both kernels."""
        count, (_, _, tile_size, columns, rows) = self.images.numel(), self.lists
        blocks = count * columns * rows * (-(-tile_size // TILE)) ** 2
        return blocks, (count, self.width, self.height, tile_size, columns, rows)


@untraced
def blend_lists(
    means2d: Tensor, shapes: Tensor, colors: Tensor | None, depths: Tensor | None, backgrounds: Any, canvas: Canvas
) -> tuple[Tensor, Tensor]:
    """Blend the splats that `canvas.lists` names. `depths`, if given, is one more channel, with no background."""
    channels = 0 if colors is None else colors.shape[-1]
    backgrounds = _read_backgrounds(backgrounds, (*canvas.images, channels), means2d.device) if channels else None
    if colors is None or channels <= _CHANNELS_PER_PASS:
        return _Blend.call(means2d, shapes, colors, depths, backgrounds, canvas)

    starts, passes = range(0, channels, _CHANNELS_PER_PASS), []
    if canvas.report_absgrad:
        canvas = canvas._replace(report_absgrad=_summing(canvas.report_absgrad))
    for start in starts:
        part = slice(start, start + _CHANNELS_PER_PASS)
        background = None if backgrounds is None else aligned(backgrounds[..., part])
        last = depths if start == starts[-1] else None
        passes.append(_Blend.call(means2d, shapes, aligned(colors[..., part]), last, background, canvas))
    return torch.cat([images for images, _ in passes], -1), passes[0][1]


def _summing(report: Callable[[Tensor], None]) -> Callable[[Tensor], None]:
    """Each pass over the channels has absolute gradients of its own, and the splat's are their sum."""
    total: Tensor | int = 0

    def add(value: Tensor) -> None:
        nonlocal total
        total = value + total
        report(total)

    return add


def _read_splats(splats: Splats) -> Splats:
    depths = floats(_OP, "splats.depths", splats.depths)
    device, leading, colors = depths.device, depths.shape, splats.colors
    if len(leading) < 2:
        raise shape_error(_OP, "splats.depths", "[..., cameras, N]", depths)
    check_limit(_OP, "the number of splats", leading.numel(), INT32_MAX)
    radii = indices(_OP, "splats.radii", splats.radii, device)
    if radii.shape != (*leading, 2):
        raise shape_error(_OP, "splats.radii", str([*leading, 2]), radii)
    if colors is not None:
        colors = shaped(_OP, "splats.colors", colors, device, (*leading, max(colors.shape[-1], 1)))
    means2d = shaped(_OP, "splats.means2d", splats.means2d, device, (*leading, 2))
    return Splats(radii, means2d, depths, shaped(_OP, "splats.shapes", splats.shapes, device, (*leading, 4)), colors)


def _read_backgrounds(backgrounds: Any, shape: tuple[int, ...], device: torch.device) -> Tensor | None:
    if isinstance(backgrounds, Tensor) and backgrounds.shape == shape[-1:] != shape:
        backgrounds = backgrounds.expand(shape)
    return None if backgrounds is None else shaped(_OP, "backgrounds", backgrounds, device, shape)


def _defines(colors: Tensor | None, depths: Tensor | None, inria: bool) -> dict[str, Any]:
    return {"CHANNELS": 0 if colors is None else colors.shape[-1], "DEPTH": depths is not None, "INRIA": inria}


class _Blend(KernelFunction):
    """Takes means2d, shapes, colors, depths, backgrounds and a Canvas."""

    @staticmethod
    def compute(*arguments: Any, state: tuple[Tensor | None, ...] = (None, None)) -> tuple[Tensor, Tensor]:
        *inputs, canvas = arguments
        device, defines = inputs[0].device, _defines(inputs[2], inputs[3], canvas.inria)
        plane, features = (canvas.height, canvas.width), defines["CHANNELS"] + defines["DEPTH"]
        if canvas.inria:
            outputs = empty(features, *plane, device=device), empty(1, *plane, device=device)
        else:
            outputs = (
                empty(*canvas.images, *plane, features, device=device),
                empty(*canvas.images, *plane, 1, device=device),
            )
        kernel = _FORWARD.kernel("blend_forward", device, **defines)
        blocks, sizes = canvas.sizes()
        lists = canvas.offsets, canvas.jitter, canvas.lists.ranges, canvas.lists.keys
        kernel.launch(blocks * kernel.block, *inputs, *lists, *state, *outputs, inputs[0].numel() // 2, *sizes)
        return outputs

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        *inputs, canvas = arguments
        device, pixels = inputs[0].device, canvas.images.numel() * canvas.height * canvas.width
        state = empty(pixels, device=device), empty(pixels, dtype=torch.int32, device=device)
        ctx.set_materialize_grads(False)
        # The lists are saved like inputs, so that autograd frees them after the backward pass.
        ctx.save_for_backward(*inputs, canvas.offsets, canvas.jitter, canvas.lists.ranges, canvas.lists.keys, *state)
        ctx.report_absgrad, ctx.inria, ctx.sizes = canvas.report_absgrad, canvas.inria, canvas.sizes()
        return _Blend.compute(*arguments, state=state)

    @staticmethod
    def gradients(ctx: Any, grad_images: Tensor | None, grad_alphas: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        means2d, shapes, colors, depths, backgrounds = saved[:5]
        device, count, absgrad = means2d.device, means2d.numel() // 2, ctx.report_absgrad is not None
        defines = _defines(colors, depths, ctx.inria)
        stride = -(-count // 4) * 4  # keeps every part of the buffer aligned
        widths = 4, 2, 2 * absgrad, defines["CHANNELS"], int(defines["DEPTH"])
        buffer = zeros(stride * sum(widths), device=device)
        kernel = _BACKWARD.kernel("blend_backward", device, **defines, ABSGRAD=absgrad)
        blocks, sizes = ctx.sizes
        kernel.launch(blocks * kernel.block, *saved, grad_images, grad_alphas, buffer, stride, count, *sizes)

        parts, offset = [], 0
        for like, width in zip((shapes, means2d, means2d, colors, depths), widths, strict=True):
            parts.append(buffer.as_strided(like.shape, like.stride(), offset) if width else None)
            offset += width * stride
        grad_shapes, grad_means2d, absolute, grad_colors, grad_depths = parts
        if absolute is not None:
            ctx.report_absgrad(absolute)
        grad_backgrounds = None
        if ctx.needs_input_grad[4] and grad_images is not None:
            grad_images = grad_images.movedim(0, -1) if ctx.inria else grad_images
            remaining = saved[-2].view(*grad_images.shape[:-1], 1)
            grad_backgrounds = (grad_images[..., : widths[3]] * remaining).sum((-3, -2)).view(backgrounds.shape)
        return grad_means2d, grad_shapes, grad_colors, grad_depths, grad_backgrounds, None
