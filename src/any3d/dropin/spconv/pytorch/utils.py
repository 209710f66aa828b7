"""Points to voxels, and back."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from any3d import sparse
from any3d.op.arguments import shape_error


class PointToVoxel:
    """Sizes and ranges are given in x, y, z order. The attributes and the indices are in z, y, x order."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        self.ndim, self.device, self.num_point_features = len(vsize_xyz), torch.device(device), num_point_features
        if len(coors_range_xyz) != 2 * self.ndim or min(vsize_xyz) <= 0:
            raise ValueError(
                "PointToVoxel: vsize_xyz must be positive, and coors_range_xyz hold a low and a high corner; "
                f"got {list(vsize_xyz)} and {list(coors_range_xyz)}"
            )
        self.max_num_voxels, self.max_num_points_per_voxel = max_num_voxels, max_num_points_per_voxel
        size, corners = (
            np.array(vsize_xyz, np.float32)[::-1],
            np.array(coors_range_xyz, np.float32).reshape(2, -1)[:, ::-1],
        )
        self.vsize, self.coors_range = size.tolist(), corners.flatten().tolist()
        self.grid_size = [math.floor(cells + 0.5) for cells in (corners[1] - corners[0]) / size]
        self.grid_stride = [math.prod(self.grid_size[axis + 1 :]) for axis in range(self.ndim)]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The voxels' points, their indices, their counts and each point's voxel. Unused places are always cleared."""
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features:
            raise shape_error("PointToVoxel", "pc", f"[N, {self.num_point_features}]", pc)
        grid = self.coors_range[: self.ndim][::-1], self.vsize[::-1], self.grid_size[::-1]
        points, cells, counts, voxels = sparse.voxelize(pc, *grid, self.max_num_voxels, self.max_num_points_per_voxel)
        if empty_mean:
            real = torch.arange(points.shape[1], device=pc.device)[:, None] < counts[:, None, None]
            points = points.where(real, points.sum(1, keepdim=True) / counts[:, None, None])
        return points, cells.flip(1), counts, voxels


def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """Each point's row of the voxels' features, or `invalid_value` if it has no voxel."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid])[pc_voxel_id.to(seg_res_features.device)]  # -1 picks the last row
