"""The mesh ops in plain PyTorch: slow, short, of any float dtype, and differentiated by autograd.

They state what the kernels compute. The tests and `any3d doctor` compare the two in float64.
"""

from any3d.mesh.twins.antialias import antialias
from any3d.mesh.twins.interpolate import interpolate
from any3d.mesh.twins.rasterize import rasterize, visible_ids
from any3d.mesh.twins.rasterize_unsnapped import rasterize_unsnapped
from any3d.mesh.twins.render import render
from any3d.mesh.twins.texture import build_mip, texture

__all__ = [
    "antialias",
    "build_mip",
    "interpolate",
    "rasterize",
    "rasterize_unsnapped",
    "render",
    "texture",
    "visible_ids",
]
