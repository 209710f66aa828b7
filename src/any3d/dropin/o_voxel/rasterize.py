"""Drawing voxels as cubes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import mesh

# A camera sees at most three sides of a cube. Corner 0 is the one towards it, and bits 2, 1 and 0 of a corner's number
# say whether it lies across the cube from there along x, y and z.
_VISIBLE_FACES = (0, 1, 3), (0, 3, 2), (0, 2, 6), (0, 6, 4), (0, 4, 5), (0, 5, 1)
_CORNERS = 7


class _Fields(dict[str, Any]):
    """Like the original's EasyDict, it answers both to keys and to attributes."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(fields)
        self.__dict__ = self


class VoxelRenderer:
    def __init__(self, rendering_options: dict[str, Any] | None = None) -> None:
        self.rendering_options = _Fields(
            **{"resolution": None, "near": 0.1, "far": 10.0, "ssaa": 1, **(rendering_options or {})}
        )

    @torch.no_grad()
    def render(self, position: Tensor, attrs: Tensor, voxel_size: float, extrinsics: Tensor, intrinsics: Tensor) -> Any:
        """`attr` [channels, size, size], `depth` and `alpha`, for cubes round `position`, seen by an OpenCV camera."""
        options, device = self.rendering_options, position.device
        size, near, far = options["resolution"] * options["ssaa"], options["near"], options["far"]
        steps = (torch.arange(_CORNERS, device=device)[:, None] >> torch.arange(2, -1, -1, device=device)) & 1
        to_camera = torch.where(torch.linalg.inv(extrinsics)[:3, 3] > position, voxel_size, -voxel_size)
        corners = (position[:, None] + to_camera[:, None] * (0.5 - steps)).view(-1, 3)
        seen_from = corners @ extrinsics[:3, :3].T + extrinsics[:3, 3]
        z = seen_from[:, 2:]
        depths = (z * (far + near) - 2 * far * near) / (far - near)
        clip = torch.cat([2 * seen_from @ intrinsics[:2].T - z, depths, z], 1)
        firsts = _CORNERS * torch.arange(len(position), dtype=torch.int32, device=device)
        faces = (firsts[:, None, None] + firsts.new_tensor(_VISIBLE_FACES)).view(-1, 3)

        seen = mesh.rasterize(clip[None], faces, (size, size))[0]
        values = torch.cat([attrs.float().repeat_interleave(_CORNERS, 0), z, torch.ones_like(z)], 1)
        layers = mesh.interpolate(values, seen, faces)[0].permute(0, 3, 1, 2)
        if options["ssaa"] > 1:
            layers = F.interpolate(layers, options["resolution"], mode="bilinear", antialias=True)
        return _Fields(attr=layers[0, :-2], depth=layers[0, -2], alpha=layers[0, -1])
