"""Shading a mesh for a preview: its own colours under lights that move with the camera."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import mesh
from any3d.cli.materials import texture_pixels
from any3d.cli.mesh_file import Part
from any3d.cli.render.camera import Camera
from any3d.mesh import shapes

_SUPERSAMPLED_UP_TO = 2048  # `antialias` smooths silhouettes, but not creases or the borders between colours
_CREASE_COSINE = 0.85
_GAMMA = 2.2
_AMBIENT = 0.16
_LIGHTS = [((-0.45, 0.6, 0.66), 0.8), ((0.75, -0.05, 0.66), 0.22)]  # direction in the camera's frame, strength


class MeshView:
    def __init__(self, parts: list[Part], device: torch.device) -> None:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).flatten(0, 1)

        # Files split vertices along texture seams, which must be neither silhouettes nor creases.
        corners = _fit_unit_ball(joined([part.corners for part in parts]))
        vertices, indices = _weld(corners)
        self._vertices, self._tri = vertices.to(device), indices.view(-1, 3).int().to(device)
        self._topology = mesh.build_topology(self._tri)
        colors = [part.colors[..., :3] * part.material.color[:3] for part in parts]
        per_corner = [joined([part.uv for part in parts]), joined(colors)]
        self._attributes = torch.cat([*per_corner, _corner_normals(corners, indices)], 1).float().to(device)
        self._corner_tri = torch.arange(len(corners), dtype=torch.int32, device=device).view(-1, 3)

        self._textures = []
        first = 0
        for part in parts:
            if image := part.material.textures.get("baseColor"):
                tex = torch.from_numpy(texture_pixels(image)).to(device).flip(0)[None] / 255  # v = 0 is the last row
                self._textures.append((first, first + len(part.corners), tex, mesh.build_mip(tex)))
            first += len(part.corners)

    def draw(self, camera: Camera, background: Tensor) -> Tensor:
        """[height, width, 3], top row first."""
        scale = 2 if max(camera.width, camera.height) <= _SUPERSAMPLED_UP_TO else 1
        device, view = background.device, camera.view()
        pos = shapes.transform(self._vertices, (camera.projection() @ view).to(device))
        rast, rast_db = mesh.rasterize(pos, self._tri, (camera.height * scale, camera.width * scale))
        values, uv_da = mesh.interpolate(self._attributes, rast, self._corner_tri, rast_db, [0, 1])
        uv, color, normal = values.split([2, 3, 3], -1)
        ids = rast[..., 3]
        for first, end, tex, mip in self._textures:
            shown = (ids > first) & (ids <= end)
            color[shown] *= mesh.texture(tex, uv[shown][None, None], uv_da[shown][None, None], mip=mip)[0, 0]

        # Both sides of a surface are lit alike, since many files wind their triangles either way.
        rotation, eye = view[0, :3, :3].to(device), view[0].inverse()[:3, 3].to(device)
        point, _ = mesh.interpolate(self._vertices, rast, self._tri)
        normal = F.normalize(normal, dim=-1) * torch.where((normal * (eye - point)).sum(-1, True) < 0, -1, 1)
        light = torch.full_like(ids, _AMBIENT)
        for direction, strength in _LIGHTS:
            light += strength * (normal * (rotation.new_tensor(direction) @ rotation)).sum(-1).relu()

        image = torch.where(ids[..., None] > 0, color * light[..., None] ** (1 / _GAMMA), background)
        image = mesh.antialias(image, rast, pos, self._tri, self._topology)
        return F.avg_pool2d(image.movedim(-1, 1), scale)[0].movedim(0, -1).flip(0)


def _fit_unit_ball(points: Tensor) -> Tensor:
    """In float64 until it is centred, so that a scan in map coordinates keeps its detail."""
    centred = points - (points.amin(0) + points.amax(0)) / 2
    centred = centred / centred.abs().max()
    return (centred / centred.norm(dim=1).max()).float()


def _weld(corners: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct points, and each corner's index among them."""
    rows = np.ascontiguousarray((corners + 0.0).numpy()).view("V12")[:, 0]  # adding 0 turns -0 into 0
    _, first, indices = np.unique(rows, return_index=True, return_inverse=True)
    return corners[torch.from_numpy(first)], torch.from_numpy(indices)


def _corner_normals(corners: Tensor, indices: Tensor) -> Tensor:
    """The mean normal of the faces around each corner's vertex, or the face's own at a crease."""
    points = corners.view(-1, 3, 3)
    ahead, behind = (F.normalize(points.roll(step, 1) - points, dim=-1).view(-1, 3) for step in (-1, 1))
    own = F.normalize(torch.linalg.cross(ahead, behind), dim=1)
    angle = (ahead * behind).sum(1, keepdim=True).clamp(-1, 1).acos()
    smooth = F.normalize(torch.zeros_like(corners).index_add(0, indices, own * angle), dim=1)[indices]
    return torch.where((smooth * own).sum(1, keepdim=True) > _CREASE_COSINE, smooth, own)
