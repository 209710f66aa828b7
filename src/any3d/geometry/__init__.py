"""Soft rasterization, nearest points and spherical-Gaussian light: the kernels behind pytorch3d and kaolin."""

from any3d.geometry.alpha_blend import alpha_blend
from any3d.geometry.interpolate_faces import interpolate_faces
from any3d.geometry.knn_points import knn_points
from any3d.geometry.rasterize_fragments import Fragments, rasterize_fragments
from any3d.geometry.sg_inner_product import Lobes, sg_inner_product

__all__ = [
    "Fragments",
    "Lobes",
    "alpha_blend",
    "interpolate_faces",
    "knn_points",
    "rasterize_fragments",
    "sg_inner_product",
]
