"""The part of kaolin 0.18.0 that image-to-3D pipelines use: cameras, meshes and their files, and `easy_render`."""

from . import io, ops, render, rep, utils, visualize
from ._missing import lacking

__version__ = "0.18.0"
__all__ = ["io", "ops", "render", "rep", "utils", "visualize"]
__getattr__ = lacking(__name__)
