"""Differentiable Gaussian splatting: project, then blend."""

from any3d.splat.adam import Adam
from any3d.splat.blend import blend
from any3d.splat.blend_surfels import SurfelMaps, blend_surfels
from any3d.splat.blend_volumes import blend_volumes
from any3d.splat.cameras import Cameras
from any3d.splat.covariance import covariance
from any3d.splat.distortions import FTheta
from any3d.splat.harmonics import harmonics
from any3d.splat.neighbours import neighbour_distances
from any3d.splat.ply import Gaussians, read_ply, write_ply
from any3d.splat.project import Splats, project
from any3d.splat.project_surfels import Surfels, project_surfels
from any3d.splat.project_unscented import project_unscented
from any3d.splat.render import render
from any3d.splat.render_raw import Frame, RawGaussians, render_raw

__all__ = [
    "Adam",
    "Cameras",
    "FTheta",
    "Frame",
    "Gaussians",
    "RawGaussians",
    "Splats",
    "SurfelMaps",
    "Surfels",
    "blend",
    "blend_surfels",
    "blend_volumes",
    "covariance",
    "harmonics",
    "neighbour_distances",
    "project",
    "project_surfels",
    "project_unscented",
    "read_ply",
    "render",
    "render_raw",
    "write_ply",
]
