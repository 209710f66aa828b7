"""OFF files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from any3d.text import decode_text

from ..rep import SurfaceMesh
from ._polygons import check_indices, pack


class _OffMesh(SurfaceMesh):
    """It also unpacks like the tuple that kaolin returns. Its `face_colors` are [faces, 3], as in the file."""

    def __iter__(self) -> Iterator[Tensor | None]:
        return iter((self.vertices, self.faces, self.face_colors))


def import_mesh(path: str | os.PathLike[str], with_face_colors: bool = False, triangulate: bool = False) -> SurfaceMesh:
    path = Path(path)
    text = re.sub(r"#.*", "", decode_text(path.read_bytes())).strip()
    rows = [line.split() for line in re.sub(r"^[A-Z]*OFF", "", text).splitlines() if line.strip()]
    try:
        vertex_count, face_count = map(int, rows[0][:2])
        if len(rows) <= vertex_count + face_count:
            raise ValueError(f"it promises {vertex_count} vertices and {face_count} faces, and ends before them")
        vertices = torch.tensor([[float(row[k]) for k in range(3)] for row in rows[1:][:vertex_count]]).view(-1, 3)
        face_rows = [(int(row[0]), row[1:]) for row in rows[1 + vertex_count :][:face_count]]
        polygons = [[int(row[k]) for k in range(size)] for size, row in face_rows]
        colors = [[int(row[size + k]) for k in range(3)] for size, row in face_rows] if with_face_colors else None
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"cannot read {path} as OFF: {'a line is too short' if type(error) is IndexError else error}"
        ) from None
    faces, origins = pack(path, polygons, triangulate)
    check_indices(path, "vertices", faces, vertex_count)
    faces = faces if len(faces) else faces.view(0, 3)
    return _OffMesh(vertices, faces, face_colors=None if colors is None else torch.tensor(colors)[origins])
