"""Gaussians to splats: where each lies in each image, and with what shape and colour."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, choose, floats, shape_error, shaped
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, aligned, empty, zeros
from any3d.splat.harmonics import harmonics, harmonics_backward, harmonics_forward, read_degree
from any3d.splat.lens import MODELS, read_size

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "project"


class Splats(NamedTuple):
    """Each tensor starts with [..., cameras, N]. A splat that is culled has zero radii."""

    radii: Tensor
    """[..., 2] int32, in pixels along x and y."""
    means2d: Tensor
    """[..., 2], in pixels. Pixel (x, y) has its centre at (x + 0.5, y + 0.5)."""
    depths: Tensor
    shapes: Tensor
    """[..., 4]: the conic, which is the upper triangle of the inverse covariance, and then the opacity."""
    colors: Tensor | None
    """[..., channels]"""


class Rules(NamedTuple):
    """How to project, in the terms of project.hip. The fields from `width` on are its kernels' arguments, in order."""

    model: str
    compensation: str
    degree: int | None
    width: int
    height: int
    blur: float
    scale_factor: float
    tan_x: float
    tan_y: float
    keeps_opacity_apart: bool
    near: float
    far: float
    radius_clip: float


def project(
    means: Tensor,
    quats: Tensor | None,
    scales: Tensor | None,
    opacities: Tensor | None,
    colors: Tensor | None,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    covars: Tensor | None = None,
    sh_degree: int | None = None,
    camera_model: str = "pinhole",
    antialias: bool = False,
    blur: float = 0.3,
    near: float = 0.01,
    far: float = 1e10,
    radius_clip: float = 0.0,
) -> Splats:
    """Project Gaussians into cameras that look along +z, with +y down. Leading dimensions `...` are separate scenes.

    Args:
        means: [..., N, 3].
        quats: Rotations (w, x, y, z) of any length, [..., N, 4].
        scales: Standard deviations along the rotated axes, [..., N, 3].
        opacities: [..., N]. None means 1.
        colors: [..., N, channels], or with `sh_degree` coefficients [..., N, K, 3]. With a dimension for the cameras
            before N, each camera has its own. None gives splats without colour.
        viewmats: World to camera, [..., cameras, 4, 4].
        Ks: Intrinsics, [..., cameras, 3, 3]. They get no gradient.
        covars: Upper triangles [..., N, 6], in place of `quats` and `scales`.
        sh_degree: 0 to 4. A colour is then max(harmonics + 0.5, 0) for the direction from the camera.
        camera_model: "pinhole", "ortho" or "fisheye" (equidistant).
        antialias: Whether opacity is lowered to make up for `blur`.
        blur: Added to each splat's variance, in square pixels.
        near, far: Gaussians outside these depths are culled. So is any that is not finite.
        radius_clip: Splats whose radii are both at most this are culled.
    """
    model = choose(_OP, "camera_model", camera_model, MODELS)
    size, limits = read_size(_OP, width, height), (float(near), float(far), float(radius_clip))
    rules = Rules(model, "AREA" if antialias else "NONE", sh_degree, *size, float(blur), 1, 0, 0, False, *limits)
    return project_by(rules, _OP, means, quats, scales, covars, opacities, colors, viewmats, Ks)


@untraced
def project_by(
    rules: Rules,
    op: str,
    means: Any,
    quats: Any,
    scales: Any,
    covars: Any,
    opacities: Any,
    colors: Any,
    viewmats: Any,
    lenses: Any,
    eyes: Tensor | None = None,
) -> Splats:
    """`project` under any original's rules. `eyes` [..., cameras, 3] replaces the positions that `viewmats` imply."""
    means = floats(op, "means", means)
    device, shape = means.device, means.shape
    if len(shape) < 2 or shape[-1] != 3:
        raise shape_error(op, "means", "[..., N, 3]", means)
    *batch, count, _ = shape
    if covars is None:
        quats, scales = (
            shaped(op, "quats", quats, device, (*batch, count, 4)),
            shaped(op, "scales", scales, device, shape),
        )
    else:
        quats, scales, covars = None, None, shaped(op, "covars", covars, device, (*batch, count, 6))
    if opacities is not None:
        opacities = shaped(op, "opacities", opacities, device, (*batch, count))
    viewmats = floats(op, "viewmats", viewmats, device)
    cameras = viewmats.shape[-3] if viewmats.ndim > 2 else -1
    if viewmats.shape != (*batch, cameras, 4, 4):
        raise shape_error(op, "viewmats", str([*batch, "cameras", 4, 4]).replace("'", ""), viewmats)
    side = 4 if rules.model == "INRIA" else 3
    lenses = shaped(op, "Ks", lenses, device, (*batch, cameras, side, side))
    scenes, leading = shape[:-2].numel(), (*batch, cameras, count)
    check_limit(op, "cameras times Gaussians", scenes * cameras * count, INT32_MAX)

    coefficients = None
    if colors is not None:
        colors = floats(op, "colors", colors, device)
        per_camera = colors.ndim == len(leading) + (1 if rules.degree is None else 2)
        owners = leading if per_camera else (*batch, count)
        if rules.degree is None:
            if colors.shape[:-1] != owners or colors.shape[-1] == 0:
                raise shape_error(op, "colors", str([*owners, "channels"]).replace("'", ""), colors)
            if not per_camera:
                colors = aligned(colors.unsqueeze(-3).expand(*leading, -1))
        else:
            read_degree(op, "colors", rules.degree, colors, owners)
            if eyes is None and (per_camera or (rules.degree and viewmats.requires_grad)):
                eyes = aligned(torch.linalg.inv_ex(viewmats).inverse[..., :3, 3])  # for autograd to take it from there
            if not per_camera:
                coefficients, colors = colors, None

    inputs = means, quats, scales, covars, opacities, viewmats, lenses, coefficients, eyes
    splats = Splats(*_Project.call(*inputs, rules, (scenes, cameras, count), leading))
    if colors is not None and rules.degree is not None and eyes is not None:
        directions = means.unsqueeze(-3) - eyes.unsqueeze(-2)
        seen = splats.radii[..., 0] > 0
        colors = harmonics(rules.degree, directions, colors, seen) + 0.5 * seen[..., None]
        colors = colors.masked_fill(colors.isfinite() & (colors < 0), 0)
    return splats if colors is None else splats._replace(colors=colors)


class _Project(KernelFunction):
    """Takes the seven inputs of project.hip, the coefficients and eyes of harmonics.hip, and three of sizes."""

    @staticmethod
    def compute(*arguments: Any) -> tuple[Tensor | None, ...]:
        *geometry, coefficients, eyes, rules, counts, leading = arguments
        means, viewmats, device = geometry[0], geometry[5], geometry[0].device
        radii, colors = empty(*leading, 2, device=device, dtype=torch.int32), None
        splats = empty(*leading, 2, device=device), empty(*leading, device=device), empty(*leading, 4, device=device)
        kernel = _PROGRAM.kernel("project_forward", device, MODEL=rules.model, COMPENSATION=rules.compensation)
        kernel.launch(counts[0] * counts[1] * counts[2], *geometry, radii, *splats, *counts, *rules[3:])
        if coefficients is not None:
            colors = empty(*leading, 3, device=device)
            harmonics_forward((means, coefficients, eyes, viewmats, radii), colors, int(rules.degree), counts, True)
        return radii, *splats, colors

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor | None, ...]:
        outputs = _Project.compute(*arguments)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*arguments[:9], outputs[0], outputs[4])
        ctx.rules, ctx.counts = arguments[9:11]
        return outputs

    @staticmethod
    def gradients(ctx: Any, _: None, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        *geometry, coefficients, eyes, radii, colors = ctx.saved_tensors
        *grad_splats, grad_colors = incoming
        means, viewmats, device = geometry[0], geometry[5], geometry[0].device
        rules, counts, wants = ctx.rules, ctx.counts, ctx.needs_input_grad
        grads = [None if value is None else empty(*value.shape, device=device) for value in geometry[:5]]
        grad_viewmats = zeros(*viewmats.shape, device=device) if wants[5] else None

        grad_coefficients = grad_eyes = None
        turns = grad_colors is not None and rules.degree > 0  # whether the colour depends on the direction
        if grad_colors is not None:
            grad_eyes = zeros(*eyes.shape, device=device) if wants[8] else None
            inputs, grad_means = (means, coefficients, eyes, viewmats, radii), grads[0] if turns else None
            grad_coefficients = harmonics_backward(
                inputs, colors, grad_colors, grad_means, grad_eyes, int(rules.degree), counts
            )

        kernel = _PROGRAM.kernel("project_backward", device, MODEL=rules.model, COMPENSATION=rules.compensation)
        threads = counts[0] * -(-counts[2] // kernel.block) * kernel.block
        kernel.launch(
            threads, *geometry, radii, *grad_splats, *grads, grad_viewmats, *counts, *rules[3:10], bool(turns)
        )
        return *grads, grad_viewmats, None, grad_coefficients, grad_eyes, None, None, None
