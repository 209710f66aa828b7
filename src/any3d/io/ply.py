"""Meshes in PLY files."""

import numpy as np

from any3d.io.model import Material, Part, Texture, grouped, make_part, rgba
from any3d.io.neighbours import Neighbours
from any3d.io.polygons import triangulate
from any3d.ply import Element, read_ply, stack
from any3d.rows import Rows, runs, whole

_COLORS = "red green blue alpha", "r g b a", "diffuse_red diffuse_green diffuse_blue diffuse_alpha"
_UVS = "s t", "u v", "texture_u texture_v", "texture_s texture_t"


def read_ply_mesh(data: bytes, neighbours: Neighbours) -> list[Part]:
    elements, comments = read_ply(data, keeps_digits=True)
    vertices, faces = elements["vertex"], elements.get("face", {})
    points = stack(vertices, ["x", "y", "z"], np.float64)
    polygons = _indices(faces)
    if not len(polygons.counts) and "tristrips" in elements:
        polygons, faces = _from_strips(_indices(elements["tristrips"])), {}
    if not len(polygons.counts) and len(points):
        raise ValueError(f"it has {len(points):,} points and no faces, and only meshes and Gaussians are read")
    for name in elements.keys() - {"vertex", "face", "tristrips"}:
        if len(next(iter(elements[name].values()))):
            neighbours.pass_over(f"the element {name}")
    triangles, owners = triangulate(points, polygons)
    at = polygons.values[triangles]

    uv, colors, normals = (_first_of(vertices, *names) for names in (_UVS, _COLORS, ["nx ny nz"]))
    uv, normals = None if uv is None else uv[at], None if normals is None else normals[at]
    colors = None if colors is None else rgba(colors)[at]
    if (of_faces := _first_of(faces, *_COLORS)) is not None and (colors is None or (colors == colors[:1, :1]).all()):
        colors = rgba(of_faces)[owners, None]
    if isinstance(listed := faces.get("texcoord"), Rows) and len(listed.values):
        uv = _at_corners(listed, polygons)[triangles]

    names = [line[12:] for line in comments if line.lower().startswith("texturefile ")]
    images = [neighbours.image(name) for name in names]
    numbers = (
        whole(faces["texnumber"], "texnumber")[owners] if isinstance(faces.get("texnumber"), np.ndarray) else 0 * owners
    )
    parts = []
    for number, rows in grouped(numbers):
        image = images[number] if uv is not None and 0 <= number < len(images) else None
        # A scan's vertex colours show the same as its texture.
        own_uv, own_colors, own_normals = (
            None if each is None else each[rows] for each in (uv, None if image else colors, normals)
        )
        material = Material({"baseColor": Texture(image)}) if image else None
        parts.append(make_part(points[at[rows]], own_uv, own_colors, own_normals, material))
    return parts


def _indices(element: Element) -> Rows:
    for name in "vertex_indices", "vertex_index":
        if isinstance(listed := element.get(name), Rows):
            return Rows(whole(listed.values, "an index"), listed.counts)
    return Rows(np.zeros(0, np.int64), np.zeros(0, np.int64))


def _first_of(element: Element, *choices: str) -> np.ndarray | None:
    """The columns of the first choice that the element has. A fourth name is optional."""
    for names in map(str.split, choices):
        if (
            len(found := [name for name in names if isinstance(element.get(name), np.ndarray)])
            and found[:3] == names[:3]
        ):
            return stack(element, found, np.result_type(*(element[name] for name in found[:3])))
    return None


def _at_corners(listed: Rows, polygons: Rows) -> np.ndarray:
    """[corners, 2], with zeros for a face that lists no uv."""
    uv, has_uv = np.zeros((len(polygons.values), 2)), listed.counts == 2 * polygons.counts
    values = listed.values[runs(listed.starts()[has_uv], listed.counts[has_uv])]
    uv[runs(polygons.starts()[has_uv], polygons.counts[has_uv])] = values.reshape(-1, 2)
    return uv


def _from_strips(strips: Rows) -> Rows:
    """A -1 starts a new strip. Every second triangle of one is wound the other way."""
    values = np.insert(strips.values, strips.starts(), -1)
    places = np.arange(len(values))
    steps = places - np.maximum.accumulate(np.where(values < 0, places, 0))
    last, is_odd = places[steps >= 3], steps[steps >= 3] % 2 == 0
    return Rows(values[np.stack([last - 2 + is_odd, last - 1 - is_odd, last], 1)].ravel(), np.full(len(last), 3))
