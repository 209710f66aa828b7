"""Reading a mesh file, through trimesh, into plain arrays."""

import io
import itertools
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from PIL import Image

from any3d.errors import CommandError
from any3d.files import find_named_file, obj_statements, pixels
from any3d.text import decode_text

_PLAIN_COLOR = (0.82, 0.8, 0.76)


class Part(NamedTuple):
    """Triangles that share a material. The first three arrays are [triangles, 3 corners, n]."""

    corners: np.ndarray
    uv: np.ndarray
    colors: np.ndarray
    """From 0 to 1. They multiply the texture."""
    texture: np.ndarray | None
    """[height, width, 3] bytes, top row first."""


def read_mesh(path: Path, texture: np.ndarray | None = None) -> list[Part]:
    """`texture`, if given, replaces the model's own on every part that has texture coordinates."""
    scene = _load(path)
    parts = []
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        geometry = scene.geometry[name]
        if isinstance(geometry, trimesh.Trimesh) and len(geometry.faces):
            if geometry.faces.min() < 0 or geometry.faces.max() >= len(geometry.vertices):
                raise CommandError(
                    f"{path} is damaged: a face names a vertex that is not among its {len(geometry.vertices)}"
                )
            parts.append(_finite_triangles(_to_part(geometry, matrix, texture), path))
    parts = [part for part in parts if len(part.corners)]
    if not parts or not np.ptp(np.concatenate([part.corners for part in parts]), axis=(0, 1)).any():
        raise CommandError(f"{path} has no triangles to draw")
    if texture is not None and all(part.texture is None for part in parts):
        raise CommandError(f"--texture needs texture coordinates, and {path} has none")
    return parts


def read_image(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            return _rgb(image)
    except (OSError, Image.DecompressionBombError) as error:
        raise CommandError(f"cannot read the image {path}: {error}") from None


class _Neighbours(trimesh.resolvers.FilePathResolver):
    """The files that a model names."""

    def get(self, name: str) -> bytes:
        if (path := find_named_file(Path(self.parent), name)) is None:
            _warn(f"the model names {name.strip()}, which is missing from {self.parent}")
            raise FileNotFoundError(f"{name.strip()} is missing")
        return _clean_obj(path.read_bytes()) if path.suffix.lower() == ".mtl" else path.read_bytes()


def _load(path: Path) -> trimesh.Scene:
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
        scene = trimesh.load(io.BytesIO(data), kind, _Neighbours(str(path)), force="scene", process=False)
    except Exception as error:  # trimesh lets whatever a damaged file provokes escape
        raise CommandError(f"cannot read {path} as {kind.upper()}: {type(error).__name__}: {error}") from None
    assert isinstance(scene, trimesh.Scene)
    return scene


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


def _to_part(geometry: trimesh.Trimesh, matrix: np.ndarray, texture: np.ndarray | None) -> Part:
    faces, visual = np.asarray(geometry.faces), geometry.visual
    colors, uv = np.array(_PLAIN_COLOR), getattr(visual, "uv", None)
    if uv is None or len(uv) != len(geometry.vertices):
        uv, texture = None, None
    if texture is not None:
        colors = np.ones(3)
    elif isinstance(visual, trimesh.visual.TextureVisuals):
        colors, texture = _read_material(visual.material, uv is not None)
        if "color" in visual.vertex_attributes:
            colors = colors * trimesh.visual.color.to_rgba(visual.vertex_attributes["color"])[faces, :3] / 255
    elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind:
        colors = (visual.face_colors[:, None, :3] if visual.kind == "face" else visual.vertex_colors[faces, :3]) / 255
    return Part(
        trimesh.transform_points(geometry.vertices, matrix)[faces],
        np.zeros((len(faces), 3, 2)) if uv is None else np.asarray(uv)[faces, :2],
        np.broadcast_to(colors, (len(faces), 3, 3)),
        texture,
    )


def _read_material(material: Any, has_uv: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The base colour and texture."""
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        image, factor = material.baseColorTexture, material.baseColorFactor
        textured = has_uv and image is not None
        plain = np.ones(3) if textured else np.array(_PLAIN_COLOR)
        # glTF's factor is linear, unlike its textures.
        return plain if factor is None else (factor[:3] / 255) ** (1 / 2.2), _rgb(image) if textured else None
    # Only an image that came from a file has a format: trimesh makes one up for a model that has none.
    if has_uv and material.image is not None and material.image.format:
        return np.ones(3), _rgb(material.image)
    stated = not np.array_equal(material.diffuse, trimesh.visual.color.DEFAULT_COLOR)
    return material.diffuse[:3] / 255 if stated else np.array(_PLAIN_COLOR), None


def _rgb(image: Image.Image) -> np.ndarray:
    try:
        return pixels(image)
    except OSError as error:
        raise CommandError(f"a texture is damaged: {error}") from None


def _finite_triangles(part: Part, path: Path) -> Part:
    finite = np.isfinite(part.corners).all((1, 2))
    if not finite.all():
        _warn(f"{path}: left out {(~finite).sum()} triangles with a vertex that is not finite")
    return Part(part.corners[finite], part.uv[finite], part.colors[finite], part.texture)


def _warn(message: str) -> None:
    print(f"any3d render: warning: {message}", file=sys.stderr)
