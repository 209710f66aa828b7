"""OBJ files."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from any3d.io.images import pixels
from any3d.io.mtl import parse_map, statements
from any3d.io.neighbours import Neighbours, find_named_file
from any3d.io.obj import read_tables
from any3d.io.read import reading
from any3d.rows import Rows

from ..render.materials import PBRMaterial
from ..rep import SurfaceMesh
from ._polygons import check_indices, pack

_Handler = Callable[..., Any]
_COLORS = {"ka": None, "kd": "diffuse_color", "ks": "specular_color"}
_MAPS = {
    "map_ka": None,
    "map_kd": "diffuse_texture",
    "map_ks": "specular_texture",
    "bump": "normals_texture",
    "map_bump": "normals_texture",
    "disp": "displacement_texture",
    "map_d": "opacity_texture",
    "map_ns": "roughness_texture",
    "map_refl": "metallic_texture",
}


def default_error_handler(error: Exception, **details: Any) -> None:
    raise error


def skip_error_handler(error: Exception, **details: Any) -> None:
    warnings.warn(str(error), stacklevel=2)


def ignore_error_handler(error: Exception, **details: Any) -> None:
    """A material or texture that cannot be read is left out."""


def import_mesh(
    path: str | os.PathLike[str],
    with_materials: bool = False,
    with_normals: bool = False,
    error_handler: _Handler | None = None,
    heterogeneous_mesh_handler: _Handler | None = None,
    triangulate: bool = False,
    raw_materials: bool = True,
) -> SurfaceMesh | None:
    """`with_materials` brings the uvs too, with v counted from the top. An index that a face lacks is -1.

    Raw materials are dicts of the MTL file's colours and images (as bytes), sorted by name.
    """
    path = Path(path)
    with reading(path.resolve(strict=True), "OBJ", may_be_empty=True) as data:
        read = read_tables(data, Neighbours(path))
    tables = {"v": _floats(read.positions), "vt": _floats(read.uv), "vn": _floats(read.normals)}
    polygons, used, libraries = Rows(read.corners, read.counts), read.materials, read.libraries
    if heterogeneous_mesh_handler is not None and len(np.unique(read.counts)) > 1:
        if (handled := _handled(heterogeneous_mesh_handler, tables["v"], polygons, used)) is None:
            warnings.warn(f"{path} mixes faces of different sizes, and its handler skipped it", stacklevel=2)
            return None
        tables["v"], polygons, used = handled
    corners, origins = pack(path, polygons, triangulate)
    faces, uv_indices, normal_indices = corners.movedim(2, 0).contiguous()
    check_indices(path, "vertices", faces, len(tables["v"]))
    mesh = SurfaceMesh(tables["v"], faces)
    if with_normals:
        check_indices(path, "normals", normal_indices, len(tables["vn"]), -1)
        mesh.normals, mesh.face_normals_idx = tables["vn"], normal_indices
    if with_materials:
        check_indices(path, "texture coordinates", uv_indices, len(tables["vt"]), -1)
        mesh.uvs, mesh.face_uvs_idx = torch.stack([tables["vt"][:, 0], 1 - tables["vt"][:, 1]], 1), uv_indices
        materials = _read_libraries(path, libraries, {*filter(None, used)}, error_handler or default_error_handler)
        numbers = {name: number for number, name in enumerate(sorted(materials))}
        mesh.materials = [materials[name] if raw_materials else _to_pbr(materials[name]) for name in numbers]
        mesh.material_assignments = torch.tensor([numbers.get(name, -1) for name in used], dtype=torch.int16)[origins]
    return mesh


def _floats(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).float()


def _handled(handler: _Handler, vertices: Tensor, polygons: Rows, used: list[str]) -> tuple[Any, ...] | None:
    """A handler sees indices as the file counts them, from 1, and each material's faces as ranges."""
    corners = polygons.values + 1
    ranges: dict[str, list[list[int]]] = {}
    for face, name in enumerate(used):
        ranges.setdefault(name, []).append([face, face + 1])
    assignments = {name: torch.tensor(each) for name, each in ranges.items() if name}
    counts = torch.from_numpy(polygons.counts).int()
    if (result := handler(vertices, counts, *corners.T.tolist(), face_assignments=assignments)) is None:
        return None
    vertices, counts, *columns, assignments = result
    used = [""] * len(counts)
    for name, listed in assignments.items():
        for first, end in listed.tolist():
            used[first:end] = [name] * (end - first)
    return vertices, Rows(np.stack(columns, -1).reshape(-1, 3) - 1, np.asarray(counts)), used


def _read_libraries(path: Path, libraries: list[str], used: set[str], handler: _Handler) -> dict[str, dict[str, Any]]:
    materials: dict[str, dict[str, Any]] = {}
    for name in libraries:
        materials |= load_mtl(find_named_file(path.parent, name) or path.parent / name, handler)
    for name in sorted(used - materials.keys()):
        if replacement := handler(ValueError(f"{path} uses the material {name!r}, which no MTL file of its defines")):
            materials[name] = replacement | {"material_name": name}
    return materials


def load_mtl(mtl_path: str | os.PathLike[str], error_handler: _Handler) -> dict[str, dict[str, Any]]:
    path, materials = Path(mtl_path), {}
    material: dict[str, Any] = {}
    try:
        lines = list(statements(path.read_bytes()))
    except OSError as error:
        error_handler(error, mtl_path=mtl_path)
        return {}
    for keyword, rest in lines:
        try:
            if keyword == "newmtl":
                material = materials[rest] = {"material_name": rest}
            elif keyword.lower() in _COLORS:
                material[keyword] = (
                    torch.tensor([float(number) for number in rest.partition("#")[0].split()]).expand(3).clone()
                )
            elif keyword.lower() in _MAPS:
                material[keyword] = _read_map(path.parent, rest)
        except (OSError, ValueError, RuntimeError) as error:
            error_handler(ValueError(f"cannot read '{keyword} {rest}' in {path}: {error}"), mtl_path=mtl_path)
    return materials


def _read_map(folder: Path, statement: str) -> Tensor:
    name, options = parse_map(statement)
    if (path := find_named_file(folder, name)) is None:
        raise FileNotFoundError(f"there is no such file in {folder}")
    with Image.open(path) as image:
        texels = torch.from_numpy(pixels(image))
    channel = options.get("imfchan", [""])[0]
    return texels[..., "rgb".index(channel), None] if channel in ("r", "g", "b") else texels


def _to_pbr(raw: dict[str, Any]) -> PBRMaterial:
    fields = {}
    for keyword, value in raw.items():
        if name := _COLORS.get(keyword.lower()):
            fields[name] = value
        elif name := _MAPS.get(keyword.lower()):
            fields[name] = value / 127.5 - 1 if name == "normals_texture" else value / 255
    return PBRMaterial(**fields, material_name=raw["material_name"])
