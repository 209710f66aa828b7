"""OBJ files. They are read here and not by trimesh, which cannot keep separate indices for positions and uvs."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from any3d.files import find_named_file, obj_statements, pixels

from ..render.materials import PBRMaterial
from ..rep import SurfaceMesh
from ._polygons import check_indices, pack

_Handler = Callable[..., Any]
_WIDTHS = {"v": 3, "vt": 2, "vn": 3}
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
    tables, polygons, used, libraries = _read(path)
    if heterogeneous_mesh_handler is not None and len({*map(len, polygons)}) > 1:
        if (handled := _handled(heterogeneous_mesh_handler, tables["v"], polygons, used)) is None:
            warnings.warn(f"{path} mixes faces of different sizes, and its handler skipped it", stacklevel=2)
            return None
        tables["v"], polygons, used = handled
    corners, origins = pack(path, polygons, triangulate)
    faces, uv_indices, normal_indices = (corners if len(corners) else corners.view(0, 3, 3)).movedim(2, 0).contiguous()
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


def _handled(handler: _Handler, vertices: Tensor, polygons: list[Any], used: list[str]) -> tuple[Any, ...] | None:
    """A handler sees indices as the file counts them, from 1, and each material's faces as ranges."""
    corners = torch.tensor([corner for polygon in polygons for corner in polygon]) + 1
    ranges: dict[str, list[list[int]]] = {}
    for face, name in enumerate(used):
        ranges.setdefault(name, []).append([face, face + 1])
    assignments = {name: torch.tensor(each) for name, each in ranges.items() if name}
    counts = torch.tensor([len(polygon) for polygon in polygons], dtype=torch.int32)
    if (result := handler(vertices, counts, *corners.T.tolist(), face_assignments=assignments)) is None:
        return None
    vertices, counts, *columns, assignments = result
    used = [""] * len(counts)
    for name, listed in assignments.items():
        for first, end in listed.tolist():
            used[first:end] = [name] * (end - first)
    return vertices, (torch.stack([torch.as_tensor(each) for each in columns], 2) - 1).tolist(), used


def _statements(path: Path) -> Iterator[tuple[str, str]]:
    for line in obj_statements(path.read_bytes()).splitlines():
        keyword, _, rest = line.strip().partition(" ")
        yield keyword, rest


def _read(path: Path) -> tuple[dict[str, Tensor], list[list[list[int]]], list[str], list[str]]:
    """The tables of numbers, each polygon's (v, vt, vn) indices, each polygon's material, and the MTL files."""
    tables: dict[str, list[list[float]]] = {keyword: [] for keyword in _WIDTHS}
    polygons, used, libraries, material = [], [], [], ""

    def corner(text: str) -> list[int]:
        numbers = [int(number or 0) for number in f"{text}//".split("/")[:3]]
        return [n - 1 if n >= 0 else len(table) + n for n, table in zip(numbers, tables.values(), strict=True)]

    for keyword, rest in _statements(path):
        try:
            if keyword in tables:
                numbers = [*rest.split(), "0"] if keyword == "vt" else rest.split()  # v is optional
                tables[keyword].append([float(numbers[k]) for k in range(_WIDTHS[keyword])])
            elif keyword == "f":
                polygons.append([corner(text) for text in rest.split()])
                used.append(material)
            elif keyword == "usemtl":
                material = rest
            elif keyword == "mtllib":
                libraries += [rest] if find_named_file(path.parent, rest) else rest.split()
        except (ValueError, IndexError):
            raise ValueError(f"cannot read {path} as OBJ: {f'{keyword} {rest}'!r} is not a valid line") from None
    return {key: torch.tensor(rows).view(-1, _WIDTHS[key]) for key, rows in tables.items()}, polygons, used, libraries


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
        statements = list(_statements(path))
    except OSError as error:
        error_handler(error, mtl_path=mtl_path)
        return {}
    for keyword, rest in statements:
        try:
            if keyword == "newmtl":
                material = materials[rest] = {"material_name": rest}
            elif keyword.lower() in _COLORS:
                material[keyword] = torch.tensor([float(number) for number in rest.split()]).expand(3).clone()
            elif keyword.lower() in _MAPS:
                material[keyword] = _read_map(path.parent, rest)
        except (OSError, ValueError, RuntimeError) as error:
            error_handler(ValueError(f"cannot read '{keyword} {rest}' in {path}: {error}"), mtl_path=mtl_path)
    return materials


def _read_map(folder: Path, statement: str) -> Tensor:
    if (path := find_named_file(folder, statement)) is None:
        raise FileNotFoundError(f"there is no such file in {folder}")
    with Image.open(path) as image:
        texels = torch.from_numpy(pixels(image))
    channel = re.search(r"-imfchan +([rgb]) ", statement)
    return texels[..., "rgb".index(channel[1]), None] if channel else texels


def _to_pbr(raw: dict[str, Any]) -> PBRMaterial:
    fields = {}
    for keyword, value in raw.items():
        if name := _COLORS.get(keyword.lower()):
            fields[name] = value
        elif name := _MAPS.get(keyword.lower()):
            fields[name] = value / 127.5 - 1 if name == "normals_texture" else value / 255
    return PBRMaterial(**fields, material_name=raw["material_name"])
