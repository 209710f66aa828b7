"""Soft rasterization: several blurred fragments for each pixel, and what is made from them."""

from any3d.soft.alpha_blend import alpha_blend
from any3d.soft.interpolate_faces import interpolate_faces
from any3d.soft.rasterize_fragments import Fragments, rasterize_fragments
from any3d.soft.rasterize_points import rasterize_points

__all__ = ["Fragments", "alpha_blend", "interpolate_faces", "rasterize_fragments", "rasterize_points"]
