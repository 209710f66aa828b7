"""Differentiable triangle rendering: rasterize, interpolate, texture and antialias, or all four at once."""

from any3d.mesh.antialias import antialias
from any3d.mesh.interpolate import interpolate
from any3d.mesh.mip import Mip, build_mip
from any3d.mesh.rasterize import DepthPeeler, rasterize
from any3d.mesh.rasterize_unsnapped import rasterize_unsnapped
from any3d.mesh.render import render
from any3d.mesh.texture import texture
from any3d.mesh.topology import Topology, build_topology

__all__ = [
    "DepthPeeler",
    "Mip",
    "Topology",
    "antialias",
    "build_mip",
    "build_topology",
    "interpolate",
    "rasterize",
    "rasterize_unsnapped",
    "render",
    "texture",
]
