"""Trained functions of a place."""

from any3d.fields.hash_grid import Levels, hash_grid

__all__ = ["Levels", "hash_grid"]
