"""CuMesh 0.0.1 and visualbruno's fork of it, over `any3d.surface`."""

from . import remeshing
from .bvh import cuBVH
from .cumesh import CuMesh
from .xatlas import Atlas

__all__ = ["Atlas", "CuMesh", "cuBVH", "remeshing"]
__version__ = "0.0.1"
