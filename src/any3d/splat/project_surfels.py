"""Flat Gaussians onto the screen."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, Zeros, floats, op, output, trained
from any3d.op.arguments import INT32_MAX, check_limit
from any3d.runtime import Program, allocator
from any3d.splat.harmonics import bind_harmonics, check_degree
from any3d.splat.lens import read_size
from any3d.splat.project import Splats, check_by_rules, project_with_colors

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "project_surfels"


class Surfels(NamedTuple):
    splats: Splats
    """Their places, depths and colours. `shapes` only bounds each surfel, and has no gradient."""
    discs: Tensor
    """[..., cameras, N, 13]: the 3 x 3 matrix from a disc's (u, v, 1) to pixels times depth, the normal in the camera's
    space, turned to face it, and the opacity."""


def project_surfels(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor | None,
    colors: Tensor | None,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    sh_degree: int | None = None,
    near: float = 0.01,
    far: float = 1e10,
) -> Surfels:
    """`project` for the discs of 2D Gaussian splatting, through pinhole cameras. Draw them with `blend_surfels`.

    Args:
        scales: [..., N, 2], along the first two axes of each rotation. The third axis is the normal.
        sh_degree: If it is given, `colors` are spherical harmonics, [..., N, K, 3].
    """
    geometry = means, quats, scales, None, opacities, viewmats, Ks
    return surfels_as(_OP, geometry, colors, sh_degree, None, width, height, near=float(near), far=float(far))


def surfels_as(
    caller: str,
    geometry: tuple[Any, ...],
    colors: Any,
    degree: int | None,
    eyes: Tensor | None,
    width: int,
    height: int,
    **settings: Any,
) -> Surfels:
    """`project_surfels` under either original's rules. `geometry` is the first seven inputs of `ProjectSurfels`."""
    settings["width"], settings["height"] = read_size(caller, width, height)
    settings.setdefault("probe", None)
    splats, (discs,) = project_with_colors(caller, ProjectSurfels, geometry, colors, degree, eyes, settings)
    return Surfels(splats._replace(shapes=splats.shapes.detach()), discs)


@op(
    _OP,
    means=trained("*scenes N 3"),
    quats=trained("*scenes N 4").optional,
    scales=trained("*scenes N 2").optional,
    given=trained("*scenes N 9").optional,  # the matrices, in place of quats and scales
    opacities=trained("*owners").optional,
    viewmats=trained("*scenes cameras 4 4"),
    Ks=floats("*lenses"),  # under Inria's rules, the whole projections
    coefficients=trained("*stored").optional,
    eyes=trained("*scenes cameras 3").optional,
    probe=trained("*scenes N 3").optional,  # never read; its gradient is the statistic of densify.py, for Inria's rules
    width=int,
    height=int,
    inria=False,
    degree=0,
    near=0.01,
    far=1e10,
    radius_clip=0.0,
    scale_factor=1.0,
    returns={
        "radii": output("*scenes cameras N 2", torch.int32),
        "means2d": output("*scenes cameras N 2"),
        "depths": output("*scenes cameras N"),
        "shapes": output("*scenes cameras N 4"),
        "colors": output("*scenes cameras N 3", when="has_colors"),
        "discs": output("*scenes cameras N 13"),
    },
)
class ProjectSurfels(Op):
    def measure(self) -> None:
        for name in "quats", "scales":
            if (name in self.shapes) == ("given" in self.shapes):
                raise TypeError(f"{_OP}: give either quats and scales, or the matrices; got {', '.join(self.shapes)}")
        check_by_rules(self, self.inria)
        check_limit(_OP, "cameras times surfels", math.prod(self.scenes) * self.cameras * self.N, INT32_MAX)
        self.has_colors = "coefficients" in self.shapes
        if self.has_colors:
            check_degree(_OP, "colors", self.degree, self.stored, (*self.scenes, self.N))

    def plan(self) -> None:
        ahead, back = (
            _KERNELS.kernel(f"{_OP}_{way}", self.device, INRIA=self.inria) for way in ("forward", "backward")
        )
        scenes, size = self.scenes.numel(), {"width": self.width, "height": self.height}
        counts = {"scenes": scenes, "cameras": self.cameras, "count": self.N}
        rules = {name: getattr(self, name) for name in ("scale_factor", "near", "far", "radius_clip")}
        self.ahead = ahead.bind(scenes * self.cameras * self.N, **counts, **size, **rules)
        self.back = back.bind(scenes * -(-self.N // back.block) * back.block, **counts, **size)
        if self.has_colors:
            self.shade, self.shade_back = bind_harmonics(
                self.device, self.degree, self.stored[-2], **counts, is_color=True, further=None
            )
            self.new_grad_coefficients = allocator(self.stored, torch.float32, self.device, zeroed=not self.cameras)

    def forward(
        self,
        means: Tensor,
        quats: Tensor | None,
        scales: Tensor | None,
        given: Tensor | None,
        opacities: Tensor | None,
        viewmats: Tensor,
        Ks: Tensor,
        coefficients: Tensor | None,
        eyes: Tensor | None,
        radii: Tensor,
        means2d: Tensor,
        depths: Tensor,
        shapes: Tensor,
        colors: Tensor | None,
        discs: Tensor,
    ) -> None:
        self.ahead(means, quats, scales, given, opacities, viewmats, Ks, radii, means2d, depths, shapes, discs)
        if self.has_colors:
            self.shade(means, coefficients, eyes, viewmats, radii, colors)

    def backward(
        self,
        means: Tensor,
        quats: Tensor | None,
        scales: Tensor | None,
        given: Tensor | None,
        viewmats: Tensor,
        Ks: Tensor,
        coefficients: Tensor | None,
        eyes: Tensor | None,
        radii: Tensor,
        colors: Tensor | None,
        grad_means2d: Tensor | None,
        grad_depths: Tensor | None,
        grad_colors: Tensor | None,
        grad_discs: Tensor | None,
        grad_means: Tensor,
        grad_quats: Tensor,
        grad_scales: Tensor,
        grad_given: Tensor,
        grad_opacities: Tensor | None,
        grad_viewmats: Zeros | None,
        grad_eyes: Zeros | None,
        grad_probe: Tensor | None,
    ) -> dict[str, Tensor | None]:
        turns, grad_coefficients = grad_colors is not None and self.degree > 0, None
        if grad_colors is not None:
            seen, grad_coefficients = (means, coefficients, eyes, viewmats, radii, colors), self.new_grad_coefficients()
            self.shade_back(*seen, grad_colors, grad_means if turns else None, grad_coefficients, None, grad_eyes)
        inputs = means, quats, scales, given, viewmats, Ks, radii, grad_means2d, grad_depths, grad_discs
        gradients = grad_means, grad_quats, grad_scales, grad_given, grad_opacities, grad_viewmats, grad_probe
        self.back(*inputs, *gradients, continues_means=turns)
        return {"coefficients": grad_coefficients}
