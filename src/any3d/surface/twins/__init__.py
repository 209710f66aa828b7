"""The surface ops in plain Python and PyTorch, as slow references, each with its case."""

from any3d.surface.twins import grids, queries, repair, shape, topology

__all__ = ["grids", "queries", "repair", "shape", "topology"]
