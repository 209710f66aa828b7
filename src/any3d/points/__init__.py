"""Clouds of points."""

from any3d.points.knn_points import knn_points

__all__ = ["knn_points"]
