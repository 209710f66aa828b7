"""Gaussians to splats: where each lies in each image, and with what shape and colour."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, Zeros, floats, op, output, trained
from any3d.op.arguments import FLOATS, INT32_MAX, blamed_on, check_limit, check_tensor, choose, integer, shape_error
from any3d.runtime import Program, allocator
from any3d.splat.harmonics import bind_harmonics, check_degree, harmonics
from any3d.splat.lens import MODELS, read_size

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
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
    width, height = read_size(_OP, width, height)
    return project_as(
        _OP,
        (means, quats, scales, covars, opacities),
        colors,
        sh_degree,
        viewmats,
        Ks,
        width=width,
        height=height,
        model=choose(_OP, "camera_model", camera_model, MODELS),
        compensation="AREA" if antialias else "NONE",
        blur=float(blur),
        near=float(near),
        far=float(far),
        radius_clip=float(radius_clip),
    )


def project_as(
    caller: str,
    gaussians: tuple[Any, ...],
    colors: Any,
    degree: int | None,
    viewmats: Any,
    Ks: Any,
    eyes: Tensor | None = None,
    further: Tensor | None = None,
    probe: Tensor | None = None,
    **settings: Any,
) -> Splats:
    """`project` under any original's rules, which are the `settings` of `Project`.

    Args:
        caller: The name under which errors are reported.
        gaussians: The means, quats, scales, covars and opacities.
        eyes: [..., cameras, 3], in place of the positions that `viewmats` imply.
        further: The other coefficients, where `colors` has only the first.
        probe: [..., N, 3], which is never read. Its gradient is what project.hip's `probe_of` gives.
    """
    means, quats, scales, covars, opacities = gaussians
    geometry = means, *((quats, scales, None) if covars is None else (None, None, covars)), opacities, viewmats, Ks
    settings["further"], settings["probe"] = further, probe
    return project_with_colors(caller, Project, geometry, colors, degree, eyes, settings)[0]


def project_with_colors(
    caller: str,
    projection: type[Op],
    geometry: tuple[Any, ...],
    colors: Any,
    degree: int | None,
    eyes: Tensor | None,
    settings: dict[str, Any],
) -> tuple[Splats, tuple[Tensor, ...]]:
    """The splats of an op like `Project`, with colours in any form, and that op's further results.

    `geometry` is its inputs before the coefficients, from the means to the viewmats and the Ks.
    """
    means, viewmats = geometry[0], geometry[-2]
    has_harmonics = degree is not None and isinstance(colors, Tensor) and isinstance(means, Tensor)
    per_camera = has_harmonics and colors.ndim == means.ndim + 2
    is_moved = isinstance(viewmats, Tensor) and viewmats.requires_grad
    try:
        level = integer(_OP, "the degree", degree) if has_harmonics else 0
        if eyes is None and has_harmonics and (per_camera or (level and is_moved)):
            eyes = _eyes(viewmats)
        coefficients = colors if has_harmonics and not per_camera else None
        results = projection.call(*geometry, coefficients, eyes, degree=level, **settings)
    except (TypeError, ValueError) as error:
        raise blamed_on(caller, error) from None
    splats, further = Splats(*results[:5]), results[5:]
    if colors is None or coefficients is not None:
        return splats, further
    return with_colors(caller, splats, means, colors, level, eyes if per_camera else None), further


def with_colors(caller: str, splats: Splats, means: Tensor, colors: Tensor, degree: int, eyes: Tensor | None) -> Splats:
    """With `eyes`, `colors` are harmonics for each camera. Without, they are plain, for all cameras or each."""
    check_tensor(caller, "colors", colors, means.device, FLOATS)
    if eyes is None:
        return Splats(*splats[:4], _for_each_camera(caller, colors, splats.depths.shape))
    check_degree(caller, "colors", degree, colors.shape, splats.depths.shape)
    seen = splats.radii[..., 0] > 0
    colors = harmonics(degree, means.float().unsqueeze(-3) - eyes.unsqueeze(-2), colors, seen) + 0.5 * seen[..., None]
    return Splats(*splats[:4], colors.masked_fill(colors.isfinite() & (colors < 0), 0))


def _eyes(viewmats: Any) -> Tensor | None:
    """Where the cameras are, such that autograd can take it from there. None for what `Project` will refuse."""
    if not isinstance(viewmats, Tensor) or viewmats.shape[-2:] != (4, 4) or viewmats.dtype not in FLOATS:
        return None
    return torch.linalg.inv_ex(viewmats.float())[0][..., :3, 3]


def _for_each_camera(caller: str, colors: Tensor, leading: torch.Size) -> Tensor:
    is_shared = colors.ndim != len(leading) + 1
    owners = (*leading[:-2], leading[-1]) if is_shared else leading
    if colors.shape[:-1] != owners or colors.shape[-1] == 0:
        raise shape_error(caller, "colors", str([*owners, "channels"]).replace("'", ""), colors)
    return (colors.unsqueeze(-3).expand(*leading, -1) if is_shared else colors).float().contiguous()


def check_by_rules(op: Op, is_inria: bool) -> None:
    """The shapes of a projection that differ under Inria's rules. Its column of opacities is taken as it is, since a
    view would cost a node of autograd."""
    side, row = 4 if is_inria else 3, (*op.scenes, op.N)
    if op.lenses != (expected := (*op.scenes, op.cameras, side, side)):
        raise shape_error(op.name, "Ks", str(list(expected)), op.lenses)
    if "opacities" in op.shapes and op.owners != row and not (is_inria and op.owners == (*row, 1)):
        raise shape_error(op.name, "opacities", str(list(row)), op.owners)


@op(
    _OP,
    means=trained("*scenes N 3"),
    quats=trained("*scenes N 4").optional,
    scales=trained("*scenes N 3").optional,
    covars=trained("*scenes N 6").optional,
    opacities=trained("*owners").optional,
    viewmats=trained("*scenes cameras 4 4"),
    Ks=floats("*lenses"),  # under Inria's rules, the whole projections
    coefficients=trained("*stored").optional,
    eyes=trained("*scenes cameras 3").optional,
    further=trained("*scenes N later 3").optional,
    probe=trained("*scenes N 3").optional,
    width=int,
    height=int,
    # The rest are in the terms of project.hip.
    model="PINHOLE",
    compensation="NONE",
    degree=0,
    blur=0.3,
    near=0.01,
    far=1e10,
    radius_clip=0.0,
    scale_factor=1.0,
    tan_x=0.0,
    tan_y=0.0,
    keeps_opacity_apart=False,
    is_raw=False,
    returns={
        "radii": output("*scenes cameras N 2", torch.int32),
        "means2d": output("*scenes cameras N 2"),
        "depths": output("*scenes cameras N"),
        "shapes": output("*scenes cameras N 4"),
        "colors": output("*scenes cameras N 3", when="has_colors"),
    },
)
class Project(Op):
    def measure(self) -> None:
        for name in () if "covars" in self.shapes else ("quats", "scales"):
            if name not in self.shapes:
                raise TypeError(f"{_OP}: {name} must be a tensor, got NoneType and no covars")
        check_by_rules(self, self.model == "INRIA")
        check_limit(_OP, "cameras times Gaussians", math.prod(self.scenes) * self.cameras * self.N, INT32_MAX)
        self.has_colors = "coefficients" in self.shapes
        self.whole = self.shapes.get("coefficients", torch.Size())
        if "further" in self.shapes:
            if self.whole != (expected := (*self.scenes, self.N, 1, 3)):
                raise shape_error(_OP, "the first coefficients", str(list(expected)), self.whole)
            self.whole = torch.Size((*self.scenes, self.N, 1 + self.later, 3))
        if self.has_colors:
            check_degree(_OP, "colors", self.degree, self.whole, (*self.scenes, self.N))

    def plan(self) -> None:
        ahead, back = (
            _KERNELS.kernel(name, self.device, MODEL=self.model, COMPENSATION=self.compensation)
            for name in ("project_forward", "project_backward")
        )
        scenes = self.scenes.numel()
        counts = {"scenes": scenes, "cameras": self.cameras, "count": self.N}
        lens = {"width": self.width, "height": self.height, "tan_x": self.tan_x, "tan_y": self.tan_y}
        size = {"blur": self.blur, "scale_factor": self.scale_factor, "keeps_opacity_apart": self.keeps_opacity_apart}
        size["is_raw"] = self.is_raw
        culling = {"near": self.near, "far": self.far, "radius_clip": self.radius_clip}
        self.ahead = ahead.bind(scenes * self.cameras * self.N, **counts, **lens, **size, **culling)
        self.back = back.bind(scenes * -(-self.N // back.block) * back.block, **counts, **lens, **size)
        self.is_constant = self.has_colors and self.whole[-2] == 1  # such colours are left to the projection
        self.is_shaded = self.has_colors and not self.is_constant
        if self.is_shaded:
            self.shade, self.shade_back = bind_harmonics(
                self.device, self.degree, self.whole[-2], **counts, is_color=True, is_split=self.whole != self.stored
            )
        if self.has_colors:
            parts = [name for name in ("coefficients", "further") if name in self.shapes]
            self.new_grads: dict[str, Callable[[], Tensor]] = {
                name: allocator(self.shapes[name], torch.float32, self.device, not self.cameras) for name in parts
            }

    def forward(
        self,
        means: Tensor,
        quats: Tensor | None,
        scales: Tensor | None,
        covars: Tensor | None,
        opacities: Tensor | None,
        viewmats: Tensor,
        Ks: Tensor,
        coefficients: Tensor | None,
        eyes: Tensor | None,
        further: Tensor | None,
        radii: Tensor,
        means2d: Tensor,
        depths: Tensor,
        shapes: Tensor,
        colors: Tensor | None,
    ) -> None:
        constants = coefficients if self.is_constant else None
        self.ahead(
            means, quats, scales, covars, opacities, viewmats, Ks, constants, radii, means2d, depths, shapes, colors
        )
        if self.is_shaded:
            self.shade(means, coefficients, further, eyes, viewmats, radii, colors)

    def backward(
        self,
        means: Tensor,
        quats: Tensor | None,
        scales: Tensor | None,
        covars: Tensor | None,
        opacities: Tensor | None,
        viewmats: Tensor,
        Ks: Tensor,
        coefficients: Tensor | None,
        eyes: Tensor | None,
        further: Tensor | None,
        radii: Tensor,
        colors: Tensor | None,
        grad_means2d: Tensor | None,
        grad_depths: Tensor | None,
        grad_shapes: Tensor | None,
        grad_colors: Tensor | None,
        grad_means: Tensor,
        grad_quats: Tensor,
        grad_scales: Tensor,
        grad_covars: Tensor,
        grad_opacities: Tensor | None,
        grad_viewmats: Zeros | None,
        grad_eyes: Zeros | None,
        grad_probe: Tensor | None,
    ) -> dict[str, Tensor]:
        made = {} if grad_colors is None else {name: new() for name, new in self.new_grads.items()}
        turns = grad_colors is not None and self.degree > 0  # whether the colour depends on the direction
        if made and self.is_shaded:
            seen, parts = (
                (means, coefficients, further, eyes, viewmats, radii, colors),
                map(made.get, ("coefficients", "further")),
            )
            self.shade_back(*seen, grad_colors, grad_means if turns else None, *parts, grad_eyes)
        inputs = means, quats, scales, covars, opacities, viewmats, Ks, radii, colors
        incoming = grad_means2d, grad_depths, grad_shapes, grad_colors
        gradients = grad_means, grad_quats, grad_scales, grad_covars, grad_opacities, grad_viewmats, grad_probe
        self.back(*inputs, *incoming, *gradients, made.get("coefficients") if self.is_constant else None, turns)
        return made
