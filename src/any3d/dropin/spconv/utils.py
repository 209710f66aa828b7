"""The voxel generators for the CPU. Those of spconv 1 are absent, since programs tell the versions apart by them."""

from collections.abc import Sequence

import numpy as np
import torch

from any3d.dropin.cumm.tensorview import Tensor

from .pytorch.utils import PointToVoxel


class _Point2VoxelCPU:
    """The axes are counted from `vsize_xyz`, so the four classes are one."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        limits = max_num_voxels, max_num_points_per_voxel
        self._generator = PointToVoxel(vsize_xyz, coors_range_xyz, num_point_features, *limits)
        self.grid_size = self._generator.grid_size

    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        return self._voxels(points, empty_mean=False)

    def point_to_voxel_empty_mean(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        return self._voxels(points, empty_mean=True)

    def _voxels(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, ...]:
        cloud = torch.from_numpy(np.array(points.numpy_view(), np.float32))
        return tuple(Tensor(each.numpy()) for each in self._generator(cloud, empty_mean=empty_mean))


Point2VoxelCPU1d = Point2VoxelCPU2d = Point2VoxelCPU3d = Point2VoxelCPU4d = _Point2VoxelCPU
