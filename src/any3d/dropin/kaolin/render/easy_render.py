"""One picture of a mesh with physically based materials, under spherical-Gaussian lights."""

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.mesh import interpolate, rasterize, texture
from any3d.op.arguments import choose

from ..ops.mesh import unindex_vertices_by_faces
from ..rep import SurfaceMesh
from .camera import Camera
from .lighting import (
    SgLightingParameters,
    sg_diffuse_inner_product,
    sg_direction_from_azimuth_elevation,
    sg_warp_specular_term,
)
from .materials import PBRMaterial

_PLAIN_ROUGHNESS, _LEAST_ROUGHNESS, _DIELECTRIC_REFLECTANCE = 0.5, 1e-3, 0.04


class RenderPass(str, enum.Enum):
    """Keys of what `render_mesh` returns. Like kaolin, it gives no roughness and no alpha."""

    face_idx = "face_idx"
    uvs = "uvs"
    albedo = "albedo"
    normals = "normals"
    roughness = "roughness"
    diffuse = "diffuse"
    specular = "specular"
    features = "features"
    render = "render"
    alpha = "alpha"


class _Surface(NamedTuple):
    """[points, channels] each."""

    albedo: Tensor
    reflectance: Tensor
    normals: Tensor
    roughness: Tensor


def default_lighting() -> SgLightingParameters:
    return SgLightingParameters(3.0, sg_direction_from_azimuth_elevation(2.3, math.pi / 3), 5.0)


def default_camera(resolution: int = 512) -> Camera:
    return Camera.from_args(
        eye=(1, 1, 1), at=(0, 0, 0), up=(0, 1, 0), fov=math.pi / 4, width=resolution, height=resolution
    )


def default_material(diffuse_color: Any = None) -> PBRMaterial:
    color = (118 / 255, 185 / 255, 0) if diffuse_color is None else diffuse_color
    return PBRMaterial(
        color, specular_color=(0.7, 0.5, 0.7), is_specular_workflow=True, material_name="DefaultMaterial"
    )


def render_mesh(
    camera: Camera,
    mesh: SurfaceMesh,
    lighting: SgLightingParameters | None = None,
    custom_materials: Sequence[PBRMaterial] | None = None,
    custom_material_assignments: Tensor | None = None,
    backend: str | None = None,
    nvdiffrast_context: Any = None,
) -> dict[str, Tensor]:
    """Images of [1, height, width, channels] by `RenderPass`, top row first and zero on the background.

    Faces are lit from either side, and those without a material get the default one. There is one rasterizer,
    whichever `backend` is named, and it needs no context.
    """
    choose("render_mesh", "backend", backend, dict.fromkeys([None, "nvdiffrast", "cuda"]))
    if len(camera) != 1:
        raise ValueError(f"render_mesh: camera must be a single one, got {len(camera)}; iterate over them")
    if not mesh.is_triangular():
        raise ValueError(
            f"render_mesh: faces must have 3 corners, got {mesh.faces.shape[1]}; import with triangulate=True"
        )
    clip = camera.intrinsics.project(camera.extrinsics.transform(mesh.vertices))
    rast = rasterize(clip, mesh.faces, (camera.height, camera.width))[0].flip(1)
    face_idx = rast[..., 3].long() - 1
    covered = (face_idx.flatten() >= 0).nonzero()[:, 0]
    points, faces = rast.view(1, 1, -1, 4)[:, :, covered], face_idx.flatten()[covered]

    def at_points(values: Tensor, indices: Tensor) -> Tensor:
        return interpolate(values, points, indices)[0][0, 0]

    passes = {}
    if mesh.uvs is not None and mesh.face_uvs_idx is not None:
        passes["uvs"] = at_points(mesh.uvs, mesh.face_uvs_idx) % 1
    if (features := mesh.face_features) is not None:
        passes["features"] = at_points(*unindex_vertices_by_faces(features))
    normals = at_points(*_indexed_normals(mesh)) * _facing(clip[0].detach(), mesh.faces)[faces, None]

    materials = [*(custom_materials or mesh.materials or []), default_material()]
    if not all(isinstance(material, PBRMaterial) for material in materials):
        raise TypeError("render_mesh: materials must be PBRMaterial; import an OBJ file with raw_materials=False")
    bumpy = "uvs" in passes and any(material.normals_texture is not None for material in materials)
    tangents = at_points(mesh.vertex_tangents, mesh.faces) if bumpy else None
    assignments = mesh.material_assignments if custom_material_assignments is None else custom_material_assignments
    chosen = torch.zeros_like(faces) if assignments is None else assignments[faces].long()
    chosen = chosen.where((chosen >= 0) & (chosen < len(materials)), len(materials) - 1)
    surface = _sample_materials(materials, chosen, passes.get("uvs"), normals, tangents)

    lights = default_lighting().to(camera.device) if lighting is None else lighting
    passes |= _shade(surface, lights, -camera.generate_rays()[1][covered])
    blank = rast.new_zeros(1, camera.height * camera.width, 1)
    images = {name: blank.expand(-1, -1, v.shape[1]).index_copy(1, covered, v[None]) for name, v in passes.items()}
    return {"face_idx": face_idx} | {name: image.unflatten(1, rast.shape[1:3]) for name, image in images.items()}


def _indexed_normals(mesh: SurfaceMesh) -> tuple[Tensor, Tensor]:
    if mesh.normals is not None and len(mesh.normals) and mesh.face_normals_idx is not None:
        return mesh.normals, mesh.face_normals_idx
    if mesh.has_attribute("face_normals"):
        return unindex_vertices_by_faces(mesh.face_normals)
    return mesh.vertex_normals, mesh.faces


def _facing(clip: Tensor, faces: Tensor) -> Tensor:
    """1 for a face that shows its front, and -1 for its back. Without a division, it holds behind the camera too."""
    a, b, c = clip[:, [0, 1, 3]][faces].unbind(1)
    return (a * torch.linalg.cross(b - a, c - a)).sum(1).sign()


def _sample_materials(
    materials: list[PBRMaterial], chosen: Tensor, uvs: Tensor | None, normals: Tensor, tangents: Tensor | None
) -> _Surface:
    channels = 3, 3, 3, 1
    packed = normals.new_zeros(len(chosen), sum(channels))
    for number in chosen.unique().tolist():
        rows = (chosen == number).nonzero()[:, 0]
        own_uvs, own_tangents = (None if values is None else values[rows] for values in (uvs, tangents))
        packed[rows] = torch.cat(
            _sample(materials[number].to(normals.device).hwc(), own_uvs, normals[rows], own_tangents), 1
        )
    return _Surface(*packed.split(channels, 1))


def _sample(material: PBRMaterial, uvs: Tensor | None, normals: Tensor, tangents: Tensor | None) -> _Surface:
    def lookup(image: Tensor | None, constant: Any, fallback: float, channels: int) -> Tensor:
        if image is not None and uvs is not None:
            value = texture(image[None, ..., :channels].float(), uvs[None, None], filter_mode="linear")[0, 0]
        else:
            value = torch.as_tensor(fallback if constant is None else constant).to(normals)
        return value.expand(len(normals), channels)

    if material.normals_texture is not None and tangents is not None:
        x, y, z = lookup(material.normals_texture, None, 0, 3).split(1, 1)
        normals = F.normalize(x * tangents + y * F.normalize(torch.linalg.cross(normals, tangents)) + z * normals)
    albedo = lookup(material.diffuse_texture, material.diffuse_color, 0, 3)
    if material.is_specular_workflow:
        reflectance = lookup(material.specular_texture, material.specular_color, 0, 3)
    elif material.metallic_value is None and (material.metallic_texture is None or uvs is None):
        reflectance = torch.zeros_like(albedo)
    else:
        metallic = lookup(material.metallic_texture, material.metallic_value, 0, 1)
        albedo, reflectance = albedo * (1 - metallic), albedo * metallic + _DIELECTRIC_REFLECTANCE * (1 - metallic)
    roughness = lookup(material.roughness_texture, material.roughness_value, _PLAIN_ROUGHNESS, 1)
    return _Surface(albedo, reflectance, normals, roughness.clamp_min(_LEAST_ROUGHNESS))


def _shade(surface: _Surface, lighting: SgLightingParameters, view: Tensor) -> dict[str, Tensor]:
    lit = lighting.amplitude, lighting.direction, lighting.sharpness, F.normalize(surface.normals)
    diffuse = sg_diffuse_inner_product(*lit, surface.albedo)
    specular = sg_warp_specular_term(*lit, surface.roughness[:, 0], view, surface.reflectance)
    passes = {"albedo": surface.albedo, "normals": surface.normals, "diffuse": diffuse, "specular": specular}
    return passes | {"render": diffuse + specular}
