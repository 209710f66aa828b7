"""TRELLIS.2's o-voxel 0.0.1 and visualbruno's fork of it, over `any3d.surface` and `any3d.sparse`."""

from . import convert, io, postprocess, rasterize, serialize

__all__ = ["convert", "io", "postprocess", "rasterize", "serialize"]
__version__ = "0.0.1"
