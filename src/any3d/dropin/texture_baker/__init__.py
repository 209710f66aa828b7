"""stable-fast-3d's texture baker, over `any3d.mesh`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import mesh
from any3d.mesh.blend_corners import blend_corners
from any3d.surface.inputs import checked_rows

__all__ = ["TextureBaker"]


class TextureBaker(torch.nn.Module):
    def rasterize(self, uv: Tensor, face_indices: Tensor, bake_resolution: int) -> Tensor:
        """[size, size, 4]: three weights and the face, or -1. Texel (i, j) is at u = j / size, v = 1 - i / size."""
        pos, size = F.pad(F.pad(checked_rows("rasterize", "uv", uv, 2), (0, 1)), (0, 1), value=1), bake_resolution
        ids, weights = mesh.rasterize_unsnapped(pos[None], face_indices, (size, size), viewport=(size, -size, 0, size))
        return torch.cat([weights[0], ids[0, ..., None] - 1], 2)

    def get_mask(self, rast: Tensor) -> Tensor:
        return rast[..., -1] >= 0

    @torch.no_grad()
    def interpolate(self, attr: Tensor, rast: Tensor, face_indices: Tensor) -> Tensor:
        return blend_corners(attr.float(), face_indices, rast[..., 3].int() + 1, rast[..., :3])

    def forward(self, attr: Tensor, uv: Tensor, face_indices: Tensor, bake_resolution: int) -> Tensor:
        return self.interpolate(attr, self.rasterize(uv, face_indices, bake_resolution), face_indices)
