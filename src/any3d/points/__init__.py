"""Clouds of points."""

from any3d.points.ball_query import ball_query
from any3d.points.farthest_points import farthest_points
from any3d.points.knn_points import knn_points

__all__ = ["ball_query", "farthest_points", "knn_points"]
