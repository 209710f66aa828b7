"""Rendering from the parameters as a trainer holds them, with no tensor for their activations."""

from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op.arguments import choose
from any3d.splat.blend import blend_with
from any3d.splat.lens import MODELS, read_size
from any3d.splat.ply import Gaussians
from any3d.splat.project import project_as

_OP = "render_raw"


class RawGaussians(NamedTuple):
    means: Tensor
    """[N, 3]"""
    quats: Tensor
    """[N, 4], as (w, x, y, z) of any length."""
    log_scales: Tensor
    """[N, 3]"""
    logits: Tensor
    """[N], whose sigmoids are the opacities."""
    first: Tensor
    """[N, 1, 3], the constant term of the spherical harmonics."""
    further: Tensor
    """[N, K - 1, 3], the other terms."""

    def activated(self) -> Gaussians:
        """As `render` and `write_ply` take them."""
        colors = torch.cat([self.first, self.further], -2)
        return Gaussians(self.means, self.quats, self.log_scales.exp(), self.logits.sigmoid(), colors)


class Frame(NamedTuple):
    images: Tensor
    """[cameras, height, width, 3], or with a depth as a fourth channel."""
    alphas: Tensor
    """[cameras, height, width, 1]"""
    radii: Tensor
    """[cameras, N, 2], as in `Splats`."""
    overlaps: Tensor
    """The `capacity` that this frame needed, as an int64 scalar on the device."""

    def visible(self) -> Tensor:
        """[N]: whether any camera saw each Gaussian, as `Adam.step` takes it."""
        return self.radii[..., 0].any(-2)


def render_raw(
    gaussians: RawGaussians,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    sh_degree: int,
    backgrounds: Tensor | None = None,
    depth: str | None = None,
    statistics: Tensor | None = None,
    capacity: int | None = None,
    camera_model: str = "pinhole",
    antialias: bool = False,
    near: float = 0.01,
    far: float = 1e10,
) -> Frame:
    """`render(*gaussians.activated(), ...)`, with the activations inside the kernels.

    Args:
        statistics: Any [N, 3] that requires a gradient, which is never read. Its `grad` gathers what densification
            needs, summed over the cameras that see each Gaussian: the length of the gradient of its place in an image
            that spans -1 to 1, times the number of cameras; 1; and its larger radius in pixels.
        capacity: As for `blend`. With it the host never waits, so the call can be captured or compiled whole.
    """
    means, quats, log_scales, logits, first, further = gaussians
    width, height = read_size(_OP, width, height)
    splats = project_as(
        _OP,
        (means, quats, log_scales, None, logits),
        first,
        sh_degree,
        viewmats,
        Ks,
        further=further,
        probe=statistics,
        is_raw=True,
        width=width,
        height=height,
        model=choose(_OP, "camera_model", camera_model, MODELS),
        compensation="AREA" if antialias else "NONE",
        near=float(near),
        far=float(far),
    )
    images, alphas, lists = blend_with(splats, width, height, backgrounds, depth, None, capacity)
    return Frame(images, alphas, splats.radii, lists.ranges[-2])
