"""glTF and GLB files, through trimesh."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.files import pixels

from ..render.materials import PBRMaterial
from ..rep import SurfaceMesh
from ._polygons import check_indices


def import_mesh(path: str | os.PathLike[str], scene: int | None = None) -> SurfaceMesh:
    """The default scene as one mesh, with its nodes' transforms applied. Materials are in the order of first use."""
    import trimesh  # slow to import, and most programs only want `check_tensor`

    if scene is not None:
        raise NotImplementedError("import_mesh: any3d reads only a glTF file's default scene")
    path = Path(path).resolve(strict=True)
    try:
        loaded: Any = trimesh.load(path, force="scene", process=False)
    except Exception as error:  # trimesh lets whatever a damaged file provokes escape
        raise ValueError(f"cannot read {path} as glTF: {type(error).__name__}: {error}") from None

    parts: list[SurfaceMesh] = []
    materials: dict[int, PBRMaterial] = {}
    for matrix, name in (loaded.graph[node] for node in loaded.graph.nodes_geometry):
        if isinstance(geometry := loaded.geometry[name], trimesh.Trimesh):
            parts.append(part := _place(path, geometry, matrix))
            material, number = getattr(geometry.visual, "material", None), -1
            if isinstance(material, trimesh.visual.material.PBRMaterial):
                if id(material) not in materials:
                    materials[id(material)] = _convert(material)
                number = list(materials).index(id(material))
            part.material_assignments = torch.full((len(part.faces),), number, dtype=torch.int16)
    if not parts:
        raise ValueError(f"{path} has no triangles")
    return _join(parts, list(materials.values()))


def _tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array, dtype=np.float32))


def _place(path: Path, geometry: Any, matrix: np.ndarray) -> SurfaceMesh:
    linear, faces = matrix[:3, :3], torch.from_numpy(np.array(geometry.faces, dtype=np.int64))
    check_indices(path, "vertices", faces, len(geometry.vertices))
    part = SurfaceMesh(_tensor(geometry.vertices @ linear.T + matrix[:3, 3]), faces)
    if "vertex_normals" in geometry._cache:  # the file's own; asking for them would make some up
        part.vertex_normals = F.normalize(_tensor(geometry.vertex_normals @ np.linalg.pinv(linear)))
    if (uv := getattr(geometry.visual, "uv", None)) is not None:
        part.uvs = _tensor(uv * [1, -1] + [0, 1])  # trimesh has turned v over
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


def _convert(material: Any) -> PBRMaterial:
    """Factors are multiplied into their textures. Those that a file leaves out are 1."""
    color = torch.ones(3) if material.baseColorFactor is None else _tensor(material.baseColorFactor[:3]) / 255
    roughness, metallic = (
        1.0 if value is None else value for value in (material.roughnessFactor, material.metallicFactor)
    )
    fields: dict[str, Any] = {"material_name": material.name or ""}
    if material.baseColorTexture is None:
        fields["diffuse_color"] = color
    else:
        fields["diffuse_texture"] = _tensor(pixels(material.baseColorTexture)) * (color / 255)
    if material.metallicRoughnessTexture is None:
        fields |= {"roughness_value": roughness, "metallic_value": metallic}
    else:
        packed = _tensor(pixels(material.metallicRoughnessTexture)) / 255
        fields |= {"roughness_texture": packed[..., 1:2] * roughness, "metallic_texture": packed[..., 2:] * metallic}
    if material.normalTexture is not None:
        fields["normals_texture"] = _tensor(pixels(material.normalTexture)) / 127.5 - 1
    return PBRMaterial(**fields)
