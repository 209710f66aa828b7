"""The occupied cells of a grid: make `Sites`, and then sample them, or map their neighbours and `convolve`."""

from any3d.sparse.convolve import convolve, pointwise
from any3d.sparse.curves import decode_curve, encode_curve
from any3d.sparse.neighbours import Neighbours, strided, submanifold, transposed
from any3d.sparse.pool import average_pool, max_pool
from any3d.sparse.sample_voxels import sample_voxels
from any3d.sparse.sites import Sites
from any3d.sparse.voxelize import Voxels, voxelize

__all__ = [
    "Neighbours",
    "Sites",
    "Voxels",
    "average_pool",
    "convolve",
    "decode_curve",
    "encode_curve",
    "max_pool",
    "pointwise",
    "sample_voxels",
    "strided",
    "submanifold",
    "transposed",
    "voxelize",
]
