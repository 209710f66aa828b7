"""Reading a mesh file, through trimesh, into plain arrays."""

import io
import itertools
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from PIL import Image

from any3d.cli.materials import PLAIN_COLOR, Material, read_material, to_srgb
from any3d.errors import CommandError
from any3d.files import find_named_file, obj_statements
from any3d.text import decode_text

# Those that trimesh reads, and those that change nothing about the surface.
_HARMLESS_EXTENSIONS = {"EXT_texture_webp", "KHR_materials_pbrSpecularGlossiness", "KHR_lights_punctual"}


class Part(NamedTuple):
    """Triangles that share a material. The arrays are [triangles, 3 corners, n]."""

    corners: np.ndarray
    uv: np.ndarray
    colors: np.ndarray
    """sRGB and alpha, from 0 to 1. They multiply the material's."""
    normals: np.ndarray
    """Zero where the file has none."""
    material: Material
    """Parts that share one in the file share this object."""


class Model(NamedTuple):
    parts: list[Part]
    files: list[Path]
    """All that were read."""
    warnings: list[str]


def read_mesh(path: Path, texture: Image.Image | None = None) -> Model:
    """`texture`, if given, replaces the model's own on every part that has texture coordinates."""
    model = Model([], [path], [])
    scene = _load(path, model)
    reader = _PartReader(texture, path.suffix.lower() in (".glb", ".gltf"), _Neighbours(path, model))
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        geometry = scene.geometry[name]
        if not isinstance(geometry, trimesh.Trimesh) or not len(geometry.faces):
            continue
        if geometry.faces.min() < 0 or geometry.faces.max() >= len(geometry.vertices):
            raise CommandError(
                f"{path} is damaged: a face names a vertex that is not among its {len(geometry.vertices)}"
            )
        part = reader.part_of(geometry, matrix)
        is_finite = np.isfinite(part.corners).all((1, 2))
        if not is_finite.all():
            model.warnings.append(f"{path}: left out {(~is_finite).sum()} triangles with a vertex that is not finite")
            part = Part(
                part.corners[is_finite],
                part.uv[is_finite],
                part.colors[is_finite],
                part.normals[is_finite],
                part.material,
            )
        if len(part.corners):
            model.parts.append(part)
    if all((part.corners == model.parts[0].corners[0, 0]).all() for part in model.parts):
        raise CommandError("; ".join([f"{path} has no triangles to draw", *model.warnings]))
    if texture is not None and not any(part.material.textures for part in model.parts):
        raise CommandError(f"--texture needs texture coordinates, and {path} has none")
    return model


def read_image(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.copy()
    except (OSError, Image.DecompressionBombError) as error:
        raise CommandError(f"cannot read the image {path}: {error}") from None


class _Neighbours(trimesh.resolvers.FilePathResolver):
    """The files that a model names."""

    def __init__(self, path: Path, model: Model) -> None:
        super().__init__(str(path))
        self._model = model

    def find(self, name: str) -> Path | None:
        if path := find_named_file(Path(self.parent), name):
            self._model.files.append(path)
        else:
            self._model.warnings.append(f"the model names {name.strip()}, which is missing from {self.parent}")
        return path

    def get(self, name: str) -> bytes:
        if (path := self.find(name)) is None:
            raise FileNotFoundError(f"{name.strip()} is missing")
        return _clean_obj(path.read_bytes()) if path.suffix.lower() == ".mtl" else path.read_bytes()

    def image(self, name: str) -> Image.Image | None:
        return read_image(path) if (path := self.find(name)) else None


def _load(path: Path, model: Model) -> trimesh.Scene:
    kind = path.suffix.lower().lstrip(".")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    if kind not in trimesh.exchange.load.mesh_formats():
        raise CommandError(f"a model's name must end in .obj, .glb, .gltf, .ply or another mesh format, got {path}")
    if not data.strip():
        raise CommandError(f"{path} is empty")
    try:
        if kind == "obj":
            data = _clean_obj(data)
        elif kind == "gltf":
            data = decode_text(data).encode()
        elif kind == "ply" and b"format ascii" in data[:200].replace(b"\0", b""):
            data = _clean_ascii_ply(data)
        scene = trimesh.load(io.BytesIO(data), kind, _Neighbours(path, model), force="scene", process=False)
        if kind in ("glb", "gltf") and (ignored := _ignored_in_gltf(data, kind == "glb")):
            model.warnings.append(f"{path} has what is not read: {', '.join(ignored)}")
    except Exception as error:  # trimesh lets whatever a damaged file provokes escape
        raise CommandError(f"cannot read {path} as {kind.upper()}: {type(error).__name__}: {error}") from None
    assert isinstance(scene, trimesh.Scene)
    return scene


def _ignored_in_gltf(data: bytes, is_binary: bool) -> list[str]:
    header = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")] if is_binary else data)
    ignored = [name for name in header.get("extensionsUsed", []) if name not in _HARMLESS_EXTENSIONS]
    ignored += [name for name in ("animations", "skins") if header.get(name)]
    has_second_set = re.search(r'"texCoord": [1-9]', json.dumps(header.get("materials", [])))
    return [*ignored, "a second set of texture coordinates"] if has_second_set else ignored


def _clean_obj(data: bytes) -> bytes:
    """trimesh finds a statement only as a keyword at the start of a line, and silently skips any other spelling."""
    return re.sub(r"(?m)^f(?: +\S+){4,} *$", _fan, obj_statements(data)).encode()


def _fan(polygon: re.Match[str]) -> str:
    """A face as triangles, because trimesh 4 drops the texture coordinates of quads."""
    _, first, *rest = polygon[0].split()
    return "\n".join(f"f {first} {b} {c}" for b, c in itertools.pairwise(rest))


def _clean_ascii_ply(data: bytes) -> bytes:
    """trimesh takes a blank line for a row, and draws what there is of a file that was cut short."""
    lines = [line.strip() for line in decode_text(data).splitlines() if line.strip()]
    if "end_header" not in lines:
        raise ValueError("its header has no end")
    header = lines[: lines.index("end_header") + 1]
    rows = len(lines) - len(header)
    for name, count in re.findall(r"(?m)^element\s+(\w+)\s+(\d+)", "\n".join(header)):
        if rows < int(count):
            raise ValueError(f"its header promises {count} {name} rows, and it ends after {rows}")
        rows -= int(count)
    return "\n".join([*lines, ""]).encode()


class _PartReader:
    def __init__(self, texture: Image.Image | None, has_linear_colors: bool, neighbours: _Neighbours) -> None:
        self._replacement = None if texture is None else Material({"baseColor": texture})
        self._has_linear_colors, self._neighbours = has_linear_colors, neighbours
        self._plain, self._white = Material({}, PLAIN_COLOR), Material({})
        self._materials: dict[tuple[int, bool], Material] = {}

    def part_of(self, geometry: trimesh.Trimesh, matrix: np.ndarray) -> Part:
        faces = np.asarray(geometry.faces)[:, :: -1 if np.linalg.det(matrix) < 0 else 1]  # a mirror turns them over
        uv, colors = getattr(geometry.visual, "uv", None), self._colors(geometry.visual, faces)
        has_uv = uv is not None and len(uv) == len(geometry.vertices)
        material = self._plain if colors is None else self._white
        if has_uv and self._replacement is not None:
            material, colors = self._replacement, None
        elif isinstance(geometry.visual, trimesh.visual.TextureVisuals):
            key = id(geometry.visual.material), has_uv
            if key not in self._materials:
                self._materials[key] = read_material(geometry.visual.material, has_uv, self._neighbours.image)
            material = self._materials[key]
        normals = np.zeros(3)
        if "vertex_normals" in geometry._cache:  # otherwise trimesh would make them up
            normals = trimesh.util.unitize(geometry.vertex_normals @ np.linalg.pinv(matrix[:3, :3]))[faces]
        return Part(
            trimesh.transform_points(geometry.vertices, matrix)[faces],
            np.asarray(uv, np.float32)[faces, :2] if has_uv else np.broadcast_to(0.0, (len(faces), 3, 2)),
            np.broadcast_to(1.0 if colors is None else colors, (len(faces), 3, 4)),
            np.broadcast_to(np.nan_to_num(normals, posinf=0, neginf=0), (len(faces), 3, 3)),
            material,
        )

    def _colors(self, visual: Any, faces: np.ndarray) -> np.ndarray | None:
        if isinstance(visual, trimesh.visual.TextureVisuals) and "color" in visual.vertex_attributes:
            values = visual.vertex_attributes["color"]
        elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind:
            values = visual.face_colors if visual.kind == "face" else visual.vertex_colors
        else:
            return None
        colors = np.ones((len(values), 4), np.float32)
        colors[:, : values.shape[1]] = values / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)
        if self._has_linear_colors:
            colors[:, :3] = to_srgb(colors[:, :3])
        return colors[:, None] if visual.kind == "face" else colors[faces]
