"""Wavefront OBJ."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from any3d.io.model import Part, check_indices, grouped, make_part, rgba
from any3d.io.mtl import read_materials, statements
from any3d.io.neighbours import Neighbours, find_named_file
from any3d.io.polygons import triangulate
from any3d.rows import LINES_AT_ONCE, Rows, invalid_line, parse_numbers, parse_rows, whole

_LEAST_NUMBERS = {"v": 3, "vt": 1, "vn": 3}
_WITHOUT_EFFECT = {"g", "o", "s", "mg", "vp", "end", "usemap", "maplib"}
_NAMES = {"l": "lines", "p": "points"} | dict.fromkeys(
    ["cstype", "deg", "curv", "curv2", "surf", "parm", "trim", "hole"], "free-form curves and surfaces"
)


class ObjTables(NamedTuple):
    positions: np.ndarray
    colors: np.ndarray | None
    uv: np.ndarray
    normals: np.ndarray
    corners: np.ndarray
    """[corners, 3]: each one's position, uv and normal, from 0. One that it lacks is -1."""
    counts: np.ndarray
    """The corners of each face."""
    materials: list[str]
    """The name of each face's, which is empty before the first."""
    libraries: list[str]


def read_tables(data: bytes, neighbours: Neighbours) -> ObjTables:
    lines: dict[str, list[str]] = {"v": [], "vt": [], "vn": [], "f": []}
    used, libraries, material, so_far = [], [], "", []
    for keyword, rest in statements(data):
        if keyword in lines:
            if keyword == "f":
                used.append(material)
                if "-" in rest:
                    so_far.append((len(lines["f"]), len(lines["v"]), len(lines["vt"]), len(lines["vn"])))
            lines[keyword].append(re.sub(r"(?<!1\.)#.*", "", rest) if "#" in rest else rest)
        elif keyword == "usemtl":
            material = rest
        elif keyword == "mtllib":
            is_one = find_named_file(neighbours.path.parent, rest) or rest.lower().count(".mtl") < 2
            libraries += [rest] if is_one else rest.split()
        elif keyword not in _WITHOUT_EFFECT:
            neighbours.pass_over(_NAMES.get(keyword, f"the statement {keyword[:20]!r}"))
    positions, uv, normals = (parse_rows(lines.pop(key), least, f"{key} ") for key, least in _LEAST_NUMBERS.items())
    corners, counts = _read_faces(lines["f"], np.array(so_far, np.int64).reshape(-1, 4))
    colors = None
    if (has_color := positions.counts >= 6).any():
        colors = rgba(np.where(has_color[:, None], positions.columns(3, 3), np.nan))
    tables = positions.columns(3), colors, uv.columns(2, missing=0), normals.columns(3)
    return ObjTables(*tables, corners, counts, used, libraries)


def _read_faces(lines: list[str], so_far: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`so_far` has the faces with negative indices, and how long the three tables were when each was read."""
    counts = np.fromiter((len(line.split()) for line in lines), np.int64, len(lines))
    corners = np.concatenate([np.zeros((0, 3), np.int64), *_parse_corners(lines)])
    if len(so_far):
        lengths = np.zeros((len(lines), 3), np.int64)
        lengths[so_far[:, 0]] = so_far[:, 1:]
        relative = corners + lengths.repeat(counts, 0)
        return np.where(corners < 0, np.where(relative < 0, -2, relative), corners - 1), counts
    return corners - 1, counts


def _parse_corners(lines: list[str]) -> Iterator[np.ndarray]:
    for first in range(0, len(lines), LINES_AT_ONCE):
        if (corners := _corners_in(" ".join(part := lines[first : first + LINES_AT_ONCE]))) is None:
            raise invalid_line("f " + next(line for line in part if _corners_in(line) is None))
        yield corners


def _corners_in(text: str) -> np.ndarray | None:
    """[corners, 3] as the file counts, with 0 for what is absent. A NaN after each corner tells them apart."""
    words = text.split()
    values = parse_numbers(" nan ".join([*words, ""]).replace("//", "/0/").replace("/", " "))
    if values is None or len(ends := np.isnan(values).nonzero()[0]) != len(words):
        return None
    return whole(np.nan_to_num(Rows(values, np.diff(ends, prepend=-1)).columns(3)), "an index")


def read_obj(data: bytes, neighbours: Neighbours) -> list[Part]:
    tables = read_tables(data, neighbours)
    if (tables.counts < 3).any():
        neighbours.pass_over("faces with under three corners")
    triangles, owners = triangulate(tables.positions, Rows(tables.corners[:, 0], tables.counts))
    at, uv, normals = np.moveaxis(tables.corners[triangles], 2, 0)
    uv, normals = (_usable(*each, neighbours) for each in ((uv, tables.uv, "uv"), (normals, tables.normals, "normal")))
    names = {name: number for number, name in enumerate(dict.fromkeys(tables.materials))}
    libraries = tables.libraries or [Path(neighbours.path.name).with_suffix(".mtl").name] * any(names)
    materials = read_materials(libraries, names, neighbours)
    numbers = np.fromiter(map(names.__getitem__, tables.materials), np.int64)[owners]
    padded_normals, parts = np.vstack([tables.normals, [0, 0, 0]]), []
    for key, rows in grouped(2 * numbers + (uv >= 0).all(1)):
        material, has_uv = materials[key // 2], key % 2
        # Scanners write a texture and vertex colours that show the same, and a grey material beside either.
        is_textured = has_uv and material is not None and "baseColor" in material.textures
        colors = None if tables.colors is None or is_textured else tables.colors[at[rows]]
        if material is not None and colors is not None:
            material = material._replace(color=(1, 1, 1, material.color[3]))
        own_normals = padded_normals[normals[rows]] if len(tables.normals) else None
        parts.append(
            make_part(
                tables.positions[at[rows]], tables.uv[uv[rows]] if has_uv else None, colors, own_normals, material
            )
        )
    return parts


def _usable(indices: np.ndarray, table: np.ndarray, what: str, neighbours: Neighbours) -> np.ndarray:
    """Viewers draw a face whose uv or normal is missing, so that is only a warning."""
    try:
        check_indices(indices, len(table), what, -1)
    except ValueError as error:
        neighbours.warn(f"{neighbours.path}: {error}, so it is drawn without")
    return np.where((indices >= 0) & (indices < len(table)), indices, -1)
