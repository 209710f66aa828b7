"""The part of kaolin 0.18.0 that image-to-3D pipelines use: cameras, meshes and their files, and `easy_render`."""

from any3d.dropin.libraries import LIBRARIES

from . import io, ops, render, rep, utils, visualize

__version__ = LIBRARIES["kaolin"].version
__all__ = ["io", "ops", "render", "rep", "utils", "visualize"]
