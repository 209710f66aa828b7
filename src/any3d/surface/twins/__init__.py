"""The surface ops in plain Python and PyTorch, as slow references, each with its case."""

from any3d.surface.twins import atlas, grids, isosurface, queries, repair, shape, topology

__all__ = ["atlas", "grids", "isosurface", "queries", "repair", "shape", "topology"]
