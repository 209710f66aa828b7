"""Convolution and pooling on the occupied cells of a grid: make `Sites`, map their neighbours, then `convolve`."""

from any3d.sparse.convolve import convolve, pointwise
from any3d.sparse.neighbours import Neighbours, strided, submanifold, transposed
from any3d.sparse.pool import average_pool, max_pool
from any3d.sparse.sites import Sites
from any3d.sparse.voxelize import Voxels, voxelize

__all__ = [
    "Neighbours",
    "Sites",
    "Voxels",
    "average_pool",
    "convolve",
    "max_pool",
    "pointwise",
    "strided",
    "submanifold",
    "transposed",
    "voxelize",
]
