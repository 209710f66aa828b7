"""Moving values between a mesh's vertices and the corners of its faces, and the normals and tangents that follow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import shape_error


def index_vertices_by_faces(vertices_features: Tensor, faces: Tensor) -> Tensor:
    """[batch, vertices, channels] and [faces, corners] give [batch, faces, corners, channels]."""
    if vertices_features.ndim != 3:
        raise shape_error(
            "index_vertices_by_faces", "vertices_features", "[batch, vertices, channels]", vertices_features
        )
    if faces.ndim != 2:
        raise shape_error("index_vertices_by_faces", "faces", "[faces, corners]", faces)
    return vertices_features.index_select(1, faces.flatten()).unflatten(1, faces.shape)


def unindex_vertices_by_faces(face_vertex_features: Tensor) -> tuple[Tensor, Tensor]:
    """Every corner as a vertex of its own, and the faces that index them."""
    faces, corners = face_vertex_features.shape[-3:-1]
    indices = torch.arange(faces * corners, device=face_vertex_features.device)
    return face_vertex_features.flatten(-3, -2), indices.view(faces, corners)


def face_normals(face_vertices: Tensor, unit: bool = False) -> Tensor:
    """[batch, faces, 3, 3] gives [batch, faces, 3], twice as long as the face's area unless `unit`."""
    if face_vertices.ndim != 4 or face_vertices.shape[2:] != (3, 3):
        raise shape_error("face_normals", "face_vertices", "[batch, triangles, 3, 3]", face_vertices)
    a, b, c = face_vertices.unbind(2)
    normals = torch.linalg.cross(b - a, c - a)
    return normals / (normals.norm(dim=2, keepdim=True) + 1e-10) if unit else normals


def face_areas(vertices: Tensor, faces: Tensor) -> Tensor:
    return face_normals(index_vertices_by_faces(vertices, faces)).norm(dim=2) / 2


def average_face_vertex_features(faces: Tensor, face_features: Tensor, num_vertices: int | None = None) -> Tensor:
    """[batch, faces, corners, channels] gives each vertex's mean over its corners, or 0 if it has none."""
    corners = faces.flatten()
    counts = corners.bincount(minlength=num_vertices or 0)
    sums = face_features.new_zeros(len(face_features), len(counts), face_features.shape[-1])
    return sums.index_add(1, corners, face_features.flatten(1, 2)) / counts.clamp_min(1)[:, None]


def compute_vertex_normals(faces: Tensor, face_normals: Tensor, num_vertices: int | None = None) -> Tensor:
    """Means, which are not of unit length."""
    return average_face_vertex_features(faces, face_normals, num_vertices)


def vertex_tangents(faces: Tensor, face_vertices: Tensor, face_uvs: Tensor, vertex_normals: Tensor) -> Tensor:
    """The direction in which u grows at each vertex of one mesh, made perpendicular to its normal."""
    sides, (u, v) = face_vertices[:, 1:] - face_vertices[:, :1], (face_uvs[:, 1:] - face_uvs[:, :1]).unbind(2)
    area = (u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0])[:, None]
    area = torch.where(area > 0, area.clamp_min(1e-6), area.clamp_max(-1e-6))
    per_face = (sides[:, 0] * v[:, 1:] - sides[:, 1] * v[:, :1]) / area
    tangents = F.normalize(
        torch.zeros_like(vertex_normals).index_add(0, faces.flatten(), per_face.repeat_interleave(3, 0))
    )
    return F.normalize(tangents - vertex_normals * (tangents * vertex_normals).sum(1, keepdim=True))
