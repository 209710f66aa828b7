"""The ops of `any3d.soft`, `any3d.points` and `any3d.light`, under one name."""

import sys

from any3d.light import Lobes, sg_inner_product
from any3d.points import knn_points
from any3d.soft import Fragments, alpha_blend, interpolate_faces, rasterize_fragments

__all__ = [
    "Fragments",
    "Lobes",
    "alpha_blend",
    "interpolate_faces",
    "knn_points",
    "rasterize_fragments",
    "sg_inner_product",
]

# Each op's module can be imported from here too.
for _op in (alpha_blend, interpolate_faces, knn_points, rasterize_fragments, sg_inner_product):
    sys.modules[f"{__name__}.{_op.__name__}"] = sys.modules[_op.__module__]
