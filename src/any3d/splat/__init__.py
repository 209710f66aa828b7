"""Differentiable Gaussian splatting: project, then blend."""

from any3d.splat.blend import blend
from any3d.splat.covariance import covariance
from any3d.splat.harmonics import harmonics
from any3d.splat.neighbours import neighbour_distances
from any3d.splat.ply import Gaussians, read_ply, write_ply
from any3d.splat.project import Splats, project
from any3d.splat.render import render

__all__ = [
    "Gaussians",
    "Splats",
    "blend",
    "covariance",
    "harmonics",
    "neighbour_distances",
    "project",
    "read_ply",
    "render",
    "write_ply",
]
