"""OFF files."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from any3d.io.off import read_tables
from any3d.io.read import reading

from ..rep import SurfaceMesh
from ._polygons import check_indices, pack


class _OffMesh(SurfaceMesh):
    """It also unpacks like the tuple that kaolin returns. Its `face_colors` are [faces, 3], as in the file."""

    def __iter__(self) -> Iterator[Tensor | None]:
        return iter((self.vertices, self.faces, self.face_colors))


def import_mesh(path: str | os.PathLike[str], with_face_colors: bool = False, triangulate: bool = False) -> SurfaceMesh:
    path = Path(path)
    with reading(path.resolve(strict=True), "OFF") as data:
        vertices, polygons, colors, _ = read_tables(data)
    faces, origins = pack(path, polygons, triangulate)
    try:
        check_indices(path, "vertices", faces, len(vertices.counts))
    except ValueError as error:
        warnings.warn(str(error), stacklevel=2)  # kaolin does not check, and its own sample has such a face
    face_colors = torch.from_numpy(colors).float()[origins] if with_face_colors else None
    if face_colors is not None and face_colors.isnan().any():
        raise ValueError(f"{path} has a face without a colour")
    if face_colors is not None and not face_colors.frac().any():
        face_colors = face_colors.long()
    return _OffMesh(torch.from_numpy(vertices.columns(3)).float(), faces, face_colors=face_colors)
