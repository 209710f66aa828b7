"""glTF and GLB files."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.io import Material
from any3d.io.gltf import Primitive, read_primitives
from any3d.io.images import pixels, to_linear
from any3d.io.model import transformed
from any3d.io.neighbours import Neighbours
from any3d.io.read import reading

from ..render.materials import PBRMaterial
from ..rep import SurfaceMesh


def import_mesh(path: str | os.PathLike[str], scene: int | None = None) -> SurfaceMesh:
    """A scene as one mesh, with its nodes' transforms applied. Materials are in the order of first use."""
    neighbours = Neighbours(Path(path).resolve(strict=True))
    with reading(neighbours.path, "glTF") as data:
        primitives = read_primitives(data, neighbours, scene)
    for warning in neighbours.warnings(honoured={"KHR_materials_transmission"}):
        warnings.warn(warning, stacklevel=2)
    if not primitives:
        raise ValueError(f"{path} has no triangles")
    materials = {id(each.material): each.material for each in primitives if each.material is not None}
    numbers = {key: number for number, key in enumerate(materials)}
    parts = [_as_mesh(each, numbers.get(id(each.material), -1)) for each in primitives]
    return _join(parts, [_convert(material) for material in materials.values()])


def _tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array, dtype=np.float32))


def _as_mesh(primitive: Primitive, material_number: int) -> SurfaceMesh:
    """kaolin has one set of texture coordinates, which is that of the first texture."""
    part = SurfaceMesh(_tensor(primitive.positions), torch.from_numpy(primitive.faces))
    part.material_assignments = torch.full((len(part.faces),), material_number, dtype=torch.int16)
    part.vertex_normals = None if primitive.normals is None else F.normalize(_tensor(primitive.normals))
    texture = next(iter(primitive.material.textures.values()), None) if primitive.material else None
    if (uv := primitive.uv_sets.get(texture.uv_set if texture else 0)) is not None:
        part.uvs = _tensor((transformed(uv, texture) if texture else uv) * [1, -1] + [0, 1])
    return part


def _join(parts: list[SurfaceMesh], materials: list[PBRMaterial]) -> SurfaceMesh:
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = torch.cat([part.faces + first for part, first in zip(parts, firsts.tolist(), strict=False)])
    mesh = SurfaceMesh(torch.cat([part.vertices for part in parts]), faces, materials=materials)
    mesh.material_assignments = torch.cat([part.material_assignments for part in parts])
    if any(part.has_attribute("vertex_normals") for part in parts):
        mesh.vertex_normals = torch.cat([part.vertex_normals for part in parts])
    if any(part.has_attribute("uvs") for part in parts):
        mesh.uvs = torch.cat([torch.zeros(len(part.vertices), 2) if part.uvs is None else part.uvs for part in parts])
        mesh.face_uvs_idx = faces.clone()
    return mesh


def _convert(material: Material) -> PBRMaterial:
    """Factors are multiplied into their textures."""
    maps = {slot: _tensor(pixels(texture.image)) / 255 for slot, texture in material.textures.items()}
    color = to_linear(_tensor(material.color[:3]))
    fields: dict[str, Any] = {"material_name": material.name}
    fields |= {"diffuse_texture": maps["baseColor"] * color} if "baseColor" in maps else {"diffuse_color": color}
    for name, factor, slot, channel in (
        ("roughness", material.roughness, "metallicRoughness", 1),
        ("metallic", material.metallic, "metallicRoughness", 2),
        ("transmittance", material.transmission, "transmission", 0),
    ):
        if slot in maps:
            fields[f"{name}_texture"] = maps[slot][..., channel, None] * (factor or 0)
        else:
            fields[f"{name}_value"] = factor
    if "normal" in maps:
        fields["normals_texture"] = (2 * maps["normal"] - 1) * _tensor([material.normal_scale] * 2 + [1])
    return PBRMaterial(**fields)
