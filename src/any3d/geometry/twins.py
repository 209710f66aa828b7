"""The twins of the ops of `any3d.geometry`."""

from any3d.light.twins import sg_inner_product
from any3d.points.twins import knn_points
from any3d.soft.twins import alpha_blend, interpolate_faces, rasterize_fragments

__all__ = ["alpha_blend", "interpolate_faces", "knn_points", "rasterize_fragments", "sg_inner_product"]
