"""The renderer under the rules of diff_gaussian_rasterization and its forks."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import FLOATS, check_shaped, check_tensor, shape_error
from any3d.splat.blend import Canvas, blend_lists
from any3d.splat.blend_surfels import blend_listed_surfels
from any3d.splat.densify import reporting_to
from any3d.splat.guess import draw_with_lists
from any3d.splat.lens import read_size
from any3d.splat.median_depths import MedianDepths
from any3d.splat.project import Splats, project_as
from any3d.splat.project_surfels import surfels_as
from any3d.splat.tiles import TileLists

NEAR = 0.2
_BEYOND_THE_MEDIAN = 15.0

_ONE_IMAGE = torch.Size([1])
_OP = "GaussianRasterizer"


class View(NamedTuple):
    """The matrices multiply row vectors from the left."""

    width: int
    height: int
    tan_x: float
    tan_y: float
    viewmatrix: Tensor
    projmatrix: Tensor
    eye: Tensor
    background: Tensor
    scale_modifier: float = 1.0
    blur: float = 0.3
    compensation: str = "NONE"
    """One of project.hip's: "NONE", "MIP" or "FLOORED"."""
    offsets: Tensor | None = None


def render(
    view: View,
    means: Tensor,
    sink: Tensor | None,
    opacities: Tensor,
    colors: Tensor,
    degree: int | None,
    scales: Tensor | None,
    rotations: Tensor | None,
    covars: Tensor | None,
    depth_power: int = 0,
    has_median: bool = False,
    further: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The image [channels, height, width], its alpha [1, height, width], and the radii [N].

    With `depth_power` 1 or -1, a fourth channel blends the depth or its inverse. `sink` [N, 3] only receives the
    gradient of each splat's place in device coordinates, and under "MIP" the sum of its magnitudes as the third.
    With `has_median`, the median depth takes the place of alpha. With `further`, `colors` has only the first
    of the coefficients.
    """
    (width, height), viewmatrix, projmatrix, eye = _read(view, means, degree)
    check_tensor(_OP, "opacities", opacities, None, FLOATS)
    device, count = means.device, means.shape[0]
    sink = sink if sink is not None and sink.requires_grad else None
    is_probe = view.compensation != "MIP" and _is_like(sink, means)
    splats = project_as(
        _OP,
        (means, rotations, scales, covars, opacities),
        colors,
        degree,
        viewmatrix,
        projmatrix,
        eye,
        further,
        sink if is_probe else None,
        width=width,
        height=height,
        model="INRIA",
        compensation=view.compensation,
        blur=float(view.blur),
        near=NEAR,
        far=0.0,
        scale_factor=float(view.scale_modifier),
        tan_x=float(view.tan_x),
        tan_y=float(view.tan_y),
    )
    if splats.colors is None or splats.colors.shape[-1] != 3:
        raise shape_error(_OP, "colors_precomp", f"[{count}, 3]", colors)

    offsets = jitter = None
    if view.offsets is not None:
        offsets = check_shaped(_OP, "subpixel_offset", view.offsets, device, (height, width, 2)).detach()
        jitter = offsets.nan_to_num(0.0, 0.0, 0.0).abs().max()
    means2d, magnitudes = splats.means2d, list[Tensor]()
    if sink is not None and not is_probe:
        if sink.ndim != 2 or len(sink) != count or sink.shape[1] < 2:
            raise shape_error(_OP, "means2D", f"[{count}, 3]", sink)
        means2d = _Sink.apply(means2d, sink, (width / 2, height / 2), magnitudes)
    report = magnitudes.append if view.compensation == "MIP" and means2d is not splats.means2d else None
    depths = None
    if depth_power:
        depths = splats.depths if depth_power == 1 else splats.depths.clamp_min(NEAR).reciprocal()
    background = _constant("bg", view.background, device, 1, 3)

    def draw(lists: TileLists) -> tuple[Tensor, Tensor]:
        canvas = Canvas(_ONE_IMAGE, width, height, lists, report, inria=True, offsets=offsets, jitter=jitter)
        image, alpha = blend_lists(means2d, splats.shapes, splats.colors, depths, background, canvas)
        if has_median:
            alpha = MedianDepths.call(means2d, splats.shapes, splats.depths, *lists, width, height, _BEYOND_THE_MEDIAN)
        return image, alpha

    image, alpha = draw_with_lists(draw, splats, (width, height, True, jitter))
    return image, alpha, _radii(splats)


def render_surfels(
    view: View,
    means: Tensor,
    sink: Tensor | None,
    opacities: Tensor,
    colors: Tensor,
    degree: int | None,
    scales: Tensor | None,
    rotations: Tensor | None,
    matrices: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The image [3, height, width], the radii [N], and the maps [7, height, width]."""
    (width, height), *cameras, eye = _read(view, means, degree)
    check_tensor(_OP, "opacities", opacities, None, FLOATS)
    scale = width / 2, height / 2
    geometry = means, rotations, scales, None if matrices is None else reporting_to(sink, matrices, scale), opacities
    rules = {"inria": True, "near": NEAR, "far": math.inf, "scale_factor": float(view.scale_modifier)}
    probe = sink if matrices is None and _is_like(sink, means) else None
    splats, discs = surfels_as(_OP, (*geometry, *cameras), colors, degree, eye, width, height, probe=probe, **rules)
    if splats.colors is None or splats.colors.shape[-1] != 3:
        raise shape_error(_OP, "colors_precomp", f"[{len(means)}, 3]", colors)
    discs = reporting_to(sink, discs, scale) if matrices is None and probe is None else discs
    background, shown = _constant("bg", view.background, means.device, 1, 3), splats.colors

    def draw(lists: TileLists) -> tuple[Tensor, Tensor]:
        canvas = Canvas(_ONE_IMAGE, width, height, lists, inria=True)
        return blend_listed_surfels(splats.means2d, discs, shown, background, canvas)

    image, maps = draw_with_lists(draw, splats, (width, height, True, None))
    return image, _radii(splats), maps


def _read(view: View, means: Tensor, degree: int | None) -> tuple[tuple[int, int], Tensor, Tensor, Tensor | None]:
    """The size, the two matrices and the eye, as the projections take them."""
    check_tensor(_OP, "means3D", means, None, FLOATS)
    if means.ndim != 2 or means.shape[1] != 3:
        raise shape_error(_OP, "means3D", "[N, 3]", means)
    device = means.device
    return (
        read_size(_OP, view.width, view.height),
        _constant("viewmatrix", view.viewmatrix, device, 1, 4, 4),
        _constant("projmatrix", view.projmatrix, device, 1, 4, 4),
        None if degree is None else _constant("campos", view.eye, device, 1, 3),
    )


def _is_like(sink: Tensor | None, means: Tensor) -> bool:
    """Whether a projection can take `sink` as its probe."""
    return sink is not None and (sink.shape, sink.dtype, sink.device) == (means.shape, torch.float32, means.device)


def _radii(splats: Splats) -> Tensor:
    return torch.as_strided_copy(splats.radii, (splats.radii.shape[1],), (2,))


def in_front(means: Tensor, viewmatrix: Tensor) -> Tensor:
    """Which of [N, 3] points are far enough in front of the camera to be drawn."""
    check_tensor("markVisible", "positions", means, None, FLOATS)
    if means.ndim != 2 or means.shape[1] != 3:
        raise shape_error("markVisible", "positions", "[N, 3]", means)
    matrix = _constant("viewmatrix", viewmatrix, means.device, 4, 4).float()
    return (means.detach() * matrix[:3, 2]).sum(1) + matrix[3, 2] > NEAR


def _constant(name: str, value: Any, device: torch.device, *shape: int) -> Tensor:
    """The original reads a setting as so many floats, whatever its shape, and gives it no gradient."""
    check_tensor(_OP, name, value, device, FLOATS)
    if value.numel() != math.prod(shape):
        raise shape_error(_OP, name, str([size for size in shape if size > 1]), value)
    return (value.detach() if value.requires_grad else value).reshape(shape)


class _Sink(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, means2d: Tensor, sink: Tensor, scale: tuple[float, float], magnitudes: list[Tensor]
    ) -> Tensor:
        ctx.shape, ctx.scale, ctx.magnitudes = sink.shape, scale, magnitudes
        return means2d.view_as(means2d)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (scale_x, scale_y), sunk = ctx.scale, grad.new_zeros(ctx.shape)
        sunk[:, 0], sunk[:, 1] = grad[0, :, 0] * scale_x, grad[0, :, 1] * scale_y
        if ctx.magnitudes and ctx.shape[1] > 2:
            absolute = ctx.magnitudes.pop()[0]
            sunk[:, 2] = absolute[:, 0] * scale_x + absolute[:, 1] * scale_y
        return grad, sunk, None, None
