"""Closest points and rays."""

from typing import Any

import torch
from torch import Tensor

from any3d import surface
from any3d.op.arguments import choose

_DEPTH_OF_A_MISS = 1000.0
_SIGNS = {"watertight": "normals", "raystab": "rays"}


def on_best_device(vertices: Any, faces: Any) -> surface.Surface:
    """Tensors or arrays from anywhere, on the GPU if there is one."""
    vertices = torch.as_tensor(vertices).detach()
    device = "cuda" if vertices.is_cpu and torch.cuda.is_available() else vertices.device
    faces = torch.as_tensor(faces)
    faces = faces if faces.dtype is torch.int32 else faces.long()
    return surface.Surface(vertices.to(device, torch.float32), faces.to(device))


class cuBVH:
    def __init__(self, vertices: Any, triangles: Any) -> None:
        self.tree = surface.build_bvh(*on_best_device(vertices, triangles))

    def unsigned_distance(self, positions: Tensor, return_uvw: bool = False) -> tuple[Tensor, Tensor, Tensor | None]:
        return _answer(surface.closest_point(self.tree, self._read(positions)), return_uvw)

    def signed_distance(
        self, positions: Tensor, return_uvw: bool = False, mode: str = "watertight"
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        sign = choose("signed_distance", "mode", mode, _SIGNS)
        return _answer(surface.signed_distance(self.tree, self._read(positions), sign), return_uvw)

    def ray_trace(self, rays_o: Tensor, rays_d: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        origins = self._read(rays_o)
        directions = self._read(rays_d).reshape(origins.shape)
        hits = surface.cast_rays(self.tree, origins, directions)
        depths = hits.distances.masked_fill_(hits.faces < 0, _DEPTH_OF_A_MISS)
        return origins + depths[..., None] * directions, hits.faces.long(), depths

    def _read(self, points: Tensor) -> Tensor:
        return torch.as_tensor(points).detach().to(self.tree.boxes.device, torch.float32)


def _answer(hits: surface.Hits, has_weights: bool) -> tuple[Tensor, Tensor, Tensor | None]:
    return hits.distances, hits.faces.long(), hits.weights if has_weights else None
