"""Writing the export, through trimesh."""

from typing import Any

import numpy as np
import torch
import trimesh
from PIL import Image
from torch import Tensor

from any3d import surface
from any3d.cli.export.source import CHANNELS, Source
from any3d.io.images import to_linear
from any3d.surface import Baked, Unwrapped
from any3d.surface.keep_faces import KeepFaces

_STEP = 1 / 255


def is_worth_storing(baked: Baked) -> dict[str, bool]:
    """For each of the `CHANNELS` and the normal map, whether it needs a texture. One value serves the others."""
    low, high = baked.values.amin((0, 1)).cpu(), baked.values.amax((0, 1)).cpu()
    found = {name: bool((high[rows] - low[rows] > _STEP).any()) for name, rows in CHANNELS.items()}
    is_bumpy = baked.normal_map is not None and bool(baked.normal_map[..., :2].abs().max() > _STEP)
    return found | {
        "base_color": True,
        "alpha": bool(low[CHANNELS["alpha"]] < 1 - _STEP),
        "occlusion": bool(low[CHANNELS["occlusion"]] < 1 - _STEP),
        "normal_map": is_bumpy,
    }


def encode_glb(cut: Unwrapped, normals: Tensor, baked: Baked, source: Source, is_double_sided: bool) -> bytes:
    """Faces that blend are a mesh of their own, since viewers draw such a mesh without hiding what is behind it."""
    assert baked.tangents is not None
    fields, scene = _material_fields(baked), trimesh.Scene()
    fields["doubleSided"] = is_double_sided or any(material.is_double_sided for material in source.materials)
    has_alpha = fields["baseColorTexture"].mode == "RGBA"
    masks = has_alpha and any(material.alpha_mode == "MASK" for material in source.materials)
    blends = _blending_faces(cut, source) & has_alpha
    for mode, is_chosen in ("MASK" if masks else "OPAQUE", ~blends), ("BLEND", blends):
        rows, faces = KeepFaces.call(cut.vertices, cut.faces, is_chosen)
        if len(faces):
            vertices, uvs, own_normals, tangents = (
                each[rows].cpu().numpy() for each in (cut.vertices, cut.uvs, normals, baked.tangents)
            )
            material = trimesh.visual.material.PBRMaterial(name=mode.lower(), alphaMode=mode, **fields)
            visual = trimesh.visual.TextureVisuals(uvs, material)
            mesh = trimesh.Trimesh(vertices, faces.cpu().numpy(), None, own_normals, visual=visual, process=False)
            if "normalTexture" in fields:
                mesh.vertex_attributes["_TANGENT"] = tangents
            place = trimesh.transformations.translation_matrix(source.origin)
            scene.add_geometry(mesh, geom_name=mode.lower(), transform=place)
    return trimesh.exchange.gltf.export_glb(scene, include_normals=True, tree_postprocessor=_name_tangents)


def _name_tangents(tree: dict[str, Any]) -> None:
    """trimesh writes them only as an attribute of our own."""
    for mesh in tree["meshes"]:
        attributes = mesh["primitives"][0]["attributes"]
        if "_TANGENT" in attributes:
            attributes["TANGENT"] = attributes.pop("_TANGENT")


def _blending_faces(cut: Unwrapped, source: Source) -> Tensor:
    blends = torch.tensor([material.alpha_mode == "BLEND" for material in source.materials], device=cut.faces.device)
    if blends.all() or not blends.any():
        return blends[:1].expand(len(cut.faces))
    hits = surface.closest_point(surface.build_bvh(*source.surface), cut.vertices[cut.faces].mean(1))
    return blends[source.material_ids[hits.faces]]


def _material_fields(baked: Baked) -> dict[str, Any]:
    stored, maps = is_worth_storing(baked), {name: baked.values[..., rows] for name, rows in CHANNELS.items()}
    fields: dict[str, Any] = {
        "baseColorTexture": _picture(maps["base_color"], *[maps["alpha"]] * stored["alpha"]),
        "metallicFactor": round(float(maps["metallic"][0, 0].clamp(0, 1)), 3),
        "roughnessFactor": round(float(maps["roughness"][0, 0].clamp(0, 1)), 3),
    }
    if stored["metallic"] or stored["roughness"] or stored["occlusion"]:
        packed = _picture(maps["occlusion"], maps["roughness"], maps["metallic"])
        fields |= {"metallicRoughnessTexture": packed, "metallicFactor": 1.0, "roughnessFactor": 1.0}
        fields |= {"occlusionTexture": packed} if stored["occlusion"] else {}
    if stored["emission"]:
        fields |= {"emissiveTexture": _picture(maps["emission"]), "emissiveFactor": np.ones(3)}
    elif maps["emission"][0, 0].max() > _STEP:
        fields["emissiveFactor"] = to_linear(maps["emission"][0, 0]).clamp(0, 1).cpu().numpy()
    if stored["normal_map"] and baked.normal_map is not None:
        fields["normalTexture"] = _picture((baked.normal_map + 1) / 2)
    return fields


def _picture(*channels: Tensor) -> Image.Image:
    return Image.fromarray(torch.cat(channels, 2).mul_(255).round_().clamp_(0, 255).byte().flip(0).cpu().numpy())
