"""Geomview's OFF, with normals, colours and texture coordinates."""

import re
from typing import NamedTuple

import numpy as np

from any3d.io.model import PLAIN_COLOR, Part, make_part, rgba
from any3d.io.neighbours import Neighbours
from any3d.io.polygons import triangulate
from any3d.rows import Rows, parse_rows, runs, whole
from any3d.text import decode_text


class OffTables(NamedTuple):
    vertices: Rows
    polygons: Rows
    face_colors: np.ndarray
    """[faces, 3] as in the file, and NaN where a face has none."""
    kind: str
    """The letters before OFF."""


def read_tables(data: bytes) -> OffTables:
    text = re.sub(r"#.*", "", decode_text(data)).lstrip()
    header = re.match(r"(?:([A-Za-z4]*)OFF)?[ \t]*(BINARY)?", text)
    assert header is not None
    if header[2] or not {*(kind := header[1] or "")} <= {*"STCN"}:
        raise ValueError(f"only text with three dimensions is read, and it starts with {header[0].strip()!r}")
    first, *lines = [line for line in text[header.end() :].split("\n") if line.strip()] or [""]
    vertex_count, face_count = whole(parse_rows([first], 2).values[:2], "a count").tolist()
    if min(vertex_count, face_count) < 0 or len(lines) < vertex_count + face_count:
        raise ValueError(f"it promises {vertex_count} vertices and {face_count} faces, and ends before them")
    vertices, faces = parse_rows(lines[:vertex_count], 3), parse_rows(lines[vertex_count:][:face_count], 1)
    counts = whole(faces.columns(1)[:, 0], "a face's number of corners")
    if (wrong := (counts < 0) | (counts >= faces.counts)).any():
        raise ValueError(f"its face {wrong.argmax() + 1} has fewer corners than it says")
    polygons = Rows(whole(faces.values[runs(faces.starts() + 1, counts)], "an index"), counts)
    return OffTables(vertices, polygons, faces.columns(3, counts + 1), kind)


def read_off(data: bytes, neighbours: Neighbours) -> list[Part]:
    vertices, polygons, face_colors, kind = read_tables(data)
    points, has_color = vertices.columns(3), np.isfinite(face_colors).all(1)
    triangles, owners = triangulate(points, polygons)
    at, colors = polygons.values[triangles], None
    if "C" in kind:
        colors = rgba(vertices.columns(3, 6 if "N" in kind else 3))[at]
    elif has_color.any():
        colors = np.where(has_color[:, None], rgba(face_colors), PLAIN_COLOR)[owners, None]
    if (np.isfinite(face_colors[:, 0]) & ~has_color).any():
        neighbours.pass_over("colours from a colour map")
    uv = vertices.columns(2, vertices.counts - 2)[at] if "ST" in kind else None
    return [make_part(points[at], uv, colors, vertices.columns(3, 3)[at] if "N" in kind else None)]
