"""Collada, 3MF and whatever else trimesh reads."""

import importlib.util
import io
import re
import zipfile
from typing import Any

import numpy as np
import trimesh

from any3d.io.model import Material, Part, Texture, check_indices, check_inflated, check_size, make_part, rgba
from any3d.io.neighbours import Neighbours

_NEEDS = {"dae": {"collada": "pycollada"}, "3mf": {"lxml": "lxml", "networkx": "networkx"}}
_NEEDS["zae"] = _NEEDS["dae"]
_NOT_READ = {rb"<(?:\w+:)?(?:basematerials|colorgroup|texture2d)\b": "colours", rb"<controller\b": "skins and morphs"}
_UP_AXES = {b"Z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]], b"X": [[0, -1, 0], [1, 0, 0], [0, 0, 1]]}


def is_known(kind: str) -> bool:
    return kind in _NEEDS or kind in trimesh.exchange.load.mesh_formats()


def read_other(data: bytes, neighbours: Neighbours) -> list[Part]:
    kind = neighbours.path.suffix.lower()[1:]
    if absent := [package for module, package in _NEEDS.get(kind, {}).items() if not importlib.util.find_spec(module)]:
        raise ValueError(f"that needs any3d's extra 'formats', or: pip install {' '.join(absent)}")
    try:
        text = _markup(data)
        scene: Any = trimesh.load(io.BytesIO(data), kind, _Resolver(neighbours), force="scene", process=False)
        placed = [
            (matrix, scene.geometry[name])
            for matrix, name in (scene.graph[node] for node in scene.graph.nodes_geometry)
        ]
    except Exception as error:  # trimesh lets whatever a damaged file provokes escape
        raise ValueError(str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}") from None
    if kind in ("dae", "zae") and (fault := _first_fault(text)):
        neighbours.warn(f"{neighbours.path} has parts that pycollada leaves out: {fault}")
    for pattern, what in _NOT_READ.items():
        if re.search(pattern, text):
            neighbours.pass_over(what)
    upright, up = np.eye(4), re.search(rb"<up_axis>\s*([XZ])_UP", text)
    upright[:3, :3] = _UP_AXES[up[1]] if up else np.eye(3)
    meshes = [(matrix, each) for matrix, each in placed if isinstance(each, trimesh.Trimesh) and len(each.faces)]
    if len(meshes) < len(placed):
        neighbours.pass_over("points or lines")
    check_size(sum(len(each.faces) for _, each in meshes))
    materials = {id(each): _material(getattr(each.visual, "material", None)) for _, each in meshes}
    return [_part(each, upright @ matrix, materials[id(each)]) for matrix, each in meshes]


def _first_fault(text: bytes) -> str | None:
    """trimesh has pycollada pass over them without a word."""
    import collada

    try:
        faults = collada.Collada(io.BytesIO(text), ignore=[collada.DaeError], aux_file_loader=lambda _: b"").errors
    except Exception as error:  # as for trimesh
        faults = [error]
    return str(faults[0])[:200] if faults else None


def _markup(data: bytes) -> bytes:
    """The file's XML, which may lie in an archive."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_inflated(sum(entry.file_size for entry in archive.infolist()))
        return b"".join(archive.read(name) for name in archive.namelist() if name.lower().endswith((".dae", ".model")))


class _Resolver(trimesh.resolvers.FilePathResolver):
    def __init__(self, neighbours: Neighbours) -> None:
        super().__init__(str(neighbours.path))
        self._neighbours = neighbours

    def get(self, name: str) -> bytes:
        if (path := self._neighbours.find(name)) is None:
            self._neighbours.warn(self._neighbours.missing(name))
            raise FileNotFoundError(name)
        return path.read_bytes()


def _material(material: Any) -> Material | None:
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and image.format:  # trimesh makes one up for a model that has none
        return Material({"baseColor": Texture(image)})
    return None if material is None else Material(color=(*(material.main_color[:3] / 255), 1.0))


def _part(mesh: trimesh.Trimesh, matrix: np.ndarray, material: Material | None) -> Part:
    faces, visual = np.asarray(mesh.faces)[:, :: -1 if np.linalg.det(matrix) < 0 else 1], mesh.visual
    check_indices(faces, len(mesh.vertices))
    uv, colors = getattr(visual, "uv", None), None
    if isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind:
        colors = rgba(visual.face_colors)[:, None] if visual.kind == "face" else rgba(visual.vertex_colors)[faces]
    uv = np.asarray(uv)[faces, :2] if uv is not None and len(uv) == len(mesh.vertices) else None
    return make_part(trimesh.transform_points(mesh.vertices, matrix)[faces], uv, colors, material=material)
