"""Faces with any number of corners, as triangles."""

import mapbox_earcut
import numpy as np

from any3d.io.model import check_indices, check_size
from any3d.rows import Rows, runs


def triangulate(points: np.ndarray, polygons: Rows) -> tuple[np.ndarray, np.ndarray]:
    """[triangles, 3] places in `polygons.values`, and the polygon of each. One with under three corners gives none."""
    check_indices(polygons.values, len(points))
    starts, sizes = polygons.starts(), (polygons.counts - 2).clip(min=0)
    check_size(int(sizes.sum()))
    owners, seconds = np.arange(len(sizes)).repeat(sizes), runs(starts + 1, sizes)
    triangles = np.stack([starts[owners], seconds, seconds + 1], 1)
    if not (sizes > 1).any():
        return triangles, owners

    # A fan is right unless one of its triangles faces the other way than the whole polygon.
    a, b, c = (points[polygons.values[corner]] for corner in triangles.T)
    crosses = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0)
    normals = np.stack([np.bincount(owners, axis, len(sizes)) for axis in crosses.T], 1)
    is_kept, firsts = np.ones(len(owners), bool), sizes.cumsum() - sizes
    for polygon in np.unique(owners[(crosses * normals[owners]).sum(1) < 0]):
        start, first = starts[polygon], firsts[polygon]
        outline = points[polygons.values[start : start + polygons.counts[polygon]]]
        if np.isfinite(outline).all():
            cut = _cut_ears(outline, normals[polygon])[: sizes[polygon]]
            triangles[first : first + len(cut)], is_kept[first + len(cut) : first + sizes[polygon]] = start + cut, False
    return triangles[is_kept], owners[is_kept]


def _cut_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(np.delete(outline - outline[0], np.abs(normal).argmax(), 1), np.float64)
    cut = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3).astype(np.int64)
    a, b, c = (outline[corner] for corner in cut.T)
    return np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], cut[:, ::-1], cut)
