"""Pinhole and orthographic lenses, projecting as OpenGL does."""

import abc
import enum
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._holder import Number
from ._batch import Batch
from .extrinsics import apply


class CameraFOV(enum.IntEnum):
    HORIZONTAL = 0
    VERTICAL = 1


def up_to_homogeneous(vectors: Tensor) -> Tensor:
    return vectors if vectors.shape[-1] == 4 else F.pad(vectors, (0, 1), value=1)


def down_from_homogeneous(homogeneous_vectors: Tensor) -> Tensor:
    return homogeneous_vectors[..., :-1] / homogeneous_vectors[..., -1:]


def _axis(direction: CameraFOV) -> int:
    """`torch.compile` recurses without end on an index that is an enum."""
    return CameraFOV(direction).value


def _column(index: int) -> Any:
    def write(self: Batch, value: Any) -> None:
        self.params[:, index] = value

    return property(lambda self: self.params[:, index], write)


def _extent(direction: CameraFOV) -> Any:
    """Changing it keeps the field of view."""

    def write(self: "PinholeIntrinsics", value: int) -> None:
        scales = self.params.new_ones(4)
        scales[2 + _axis(direction)] = value / self._size[_axis(direction)]
        self.params, self._size[_axis(direction)] = self.params * scales, value

    return property(lambda self: self._size[_axis(direction)], write)


def _degrees(direction: CameraFOV) -> Any:
    def write(self: "PinholeIntrinsics", value: Any) -> None:
        self.params[:, 2 + _axis(direction)] = (
            self._size[_axis(direction)] / 2 / (torch.as_tensor(value).to(self.params) / 2).deg2rad().tan()
        )

    return property(lambda self: self.fov(direction), write)


class CameraIntrinsics(Batch):
    ndc_min, ndc_max = -1.0, 1.0
    _columns: int

    def __init__(self, width: int, height: int, params: Tensor, near: Number = 0.01, far: Number = 100.0) -> None:
        if width < 1 or height < 1 or near == far:
            raise ValueError(f"{type(self).__name__}: nothing is visible at {width} x {height} from {near} to {far}")
        self._size, self.params = [width, height], params.reshape(-1, self._columns)
        self.near, self.far = float(near), float(far)

    @abc.abstractmethod
    def projection_matrix(self) -> Tensor:
        """[cameras, 4, 4], from each camera's space to clip space. It is a copy, which the caller may edit."""

    @abc.abstractmethod
    def rays(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Not in kaolin: origins and directions in the camera's space, for pixels so far from the image's centre."""

    def aspect_ratio(self) -> Number:
        return self._size[0] / self._size[1]

    def project(self, vectors: Tensor) -> Tensor:
        """Points in a camera's space, as [cameras, points, 4] in clip space."""
        return apply(self.projection_matrix(), up_to_homogeneous(vectors))

    def transform(self, vectors: Tensor) -> Tensor:
        return down_from_homogeneous(self.project(vectors))


class PinholeIntrinsics(CameraIntrinsics):
    """The parameters are in pixels: the principal point from the image's centre, and the focal lengths."""

    lens_type, _columns = "pinhole", 4
    x0, y0, focal_x, focal_y = map(_column, range(4))
    width, height = map(_extent, CameraFOV)
    fov_x, fov_y = map(_degrees, CameraFOV)

    @classmethod
    def from_focal(
        cls,
        width: int,
        height: int,
        focal_x: Number,
        focal_y: Number | None = None,
        x0: Number | None = None,
        y0: Number | None = None,
        near: Number = 0.01,
        far: Number = 100.0,
        num_cameras: int = 1,
        device: Any = None,
        dtype: torch.dtype = torch.float32,
    ) -> "PinholeIntrinsics":
        row = [float(value) for value in (x0 or 0, y0 or 0, focal_x, focal_y or focal_x)]
        return cls(width, height, torch.tensor(row, device=device, dtype=dtype).repeat(num_cameras, 1), near, far)

    @classmethod
    def from_fov(
        cls,
        width: int,
        height: int,
        fov: Number,
        fov_direction: CameraFOV = CameraFOV.VERTICAL,
        *args: Any,
        **kwargs: Any,
    ) -> "PinholeIntrinsics":
        """`fov` is in radians. The further arguments are those of `from_focal`, from `x0` on."""
        focal = (width, height)[_axis(fov_direction)] / 2 / math.tan(fov / 2)
        return cls.from_focal(width, height, focal, focal, *args, **kwargs)

    @property
    def cx(self) -> Tensor:
        return self.width / 2 + self.x0

    @property
    def cy(self) -> Tensor:
        return self.height / 2 + self.y0

    def tan_half_fov(self, camera_fov_direction: CameraFOV = CameraFOV.VERTICAL) -> Tensor:
        axis = _axis(camera_fov_direction)
        return self._size[axis] / 2 / self.params[:, 2 + axis]

    def fov(self, camera_fov_direction: CameraFOV = CameraFOV.VERTICAL, in_degrees: bool = True) -> Tensor:
        angle = 2 * self.tan_half_fov(camera_fov_direction).atan()
        return angle.rad2deg() if in_degrees else angle

    def projection_matrix(self) -> Tensor:
        matrix, depth = self.params.new_zeros(len(self), 4, 4), self.near - self.far
        for axis, extent in enumerate(self._size):
            matrix[:, axis, axis] = self.params[:, 2 + axis] * (2 / extent)
            matrix[:, axis, 2] = self.params[:, axis] * (-2 / extent)
        matrix[:, 2:, 2:] = matrix.new_tensor(
            [[(self.far + self.near) / depth, 2 * self.far * self.near / depth], [-1, 0]]
        )
        return matrix

    def rays(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        directions = torch.stack([(x - self.x0) / self.focal_x, -(y + self.y0) / self.focal_y, -torch.ones_like(x)], 1)
        return torch.zeros_like(directions), directions

    def zoom(self, amount: Any) -> None:
        """Narrows the vertical field of view by so many degrees, and the other in proportion."""
        share = 1 - amount / self.fov_y
        self.fov_x, self.fov_y = self.fov_x * share, self.fov_y * share


def _side(axis: int) -> Any:
    return property(lambda self: self._size[axis], lambda self, value: self._size.__setitem__(axis, value))


class OrthographicIntrinsics(CameraIntrinsics):
    """The one parameter is half the height of what is seen."""

    lens_type, _columns = "ortho", 1
    fov_distance = _column(0)
    width, height = map(_side, range(2))

    @classmethod
    def from_frustum(
        cls,
        width: int,
        height: int,
        fov_distance: Number = 1.0,
        near: Number = 0.01,
        far: Number = 100.0,
        num_cameras: int = 1,
        device: Any = None,
        dtype: torch.dtype = torch.float32,
    ) -> "OrthographicIntrinsics":
        return cls(
            width, height, torch.full((num_cameras,), float(fov_distance), device=device, dtype=dtype), near, far
        )

    def projection_matrix(self) -> Tensor:
        matrix, depth = self.params.new_zeros(len(self), 4, 4), self.near - self.far
        matrix[:, 0, 0], matrix[:, 1, 1] = 1 / (self.fov_distance * self.aspect_ratio()), 1 / self.fov_distance
        matrix[:, 2:, 2:] = matrix.new_tensor([[2 / depth, (self.far + self.near) / depth], [0, 1]])
        return matrix

    def rays(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        origins = torch.stack([x, -y, 0 * x], 1) * (2 * self.fov_distance / self.height)
        return origins, origins.new_tensor([0, 0, -1]).expand_as(origins)

    def zoom(self, amount: Any) -> None:
        self.fov_distance = (self.fov_distance + amount).clamp(min=1e-5)
