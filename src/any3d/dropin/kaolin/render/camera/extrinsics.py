"""Where cameras stand. Each looks along its own -z, with +y up."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import choose, shape_error

from ._batch import Batch

_RIGID = 9  # two rows of the rotation, and the translation
_BACKENDS = {"matrix_se3": 16, "matrix_6dof_rotation": _RIGID}


class CameraExtrinsics(Batch):
    """The parameters are the view matrix, or once they need a gradient, 9 numbers that stay rigid under training."""

    def __init__(self, view_matrix: Tensor, requires_grad: bool = False, backend: str | None = None) -> None:
        if view_matrix.shape[-2:] != (4, 4):
            raise shape_error("CameraExtrinsics", "view_matrix", "[cameras, 4, 4] or [4, 4]", view_matrix)
        self.params = view_matrix.reshape(-1, 16).clone()
        self._is_chosen = False  # whether the program has said which parameters it wants
        if backend is not None:
            self.switch_backend(backend)
        if requires_grad:
            self.requires_grad = True

    @classmethod
    def from_view_matrix(
        cls,
        view_matrix: Any,
        dtype: torch.dtype = torch.float32,
        device: Any = None,
        requires_grad: bool = False,
        backend: str | None = None,
    ) -> "CameraExtrinsics":
        return cls(torch.as_tensor(view_matrix, dtype=dtype, device=device), requires_grad, backend)

    @classmethod
    def from_camera_pose(
        cls,
        cam_pos: Any,
        cam_dir: Any,
        dtype: torch.dtype = torch.float32,
        device: Any = None,
        requires_grad: bool = False,
        backend: str | None = None,
    ) -> "CameraExtrinsics":
        """The columns of `cam_dir` are the camera's axes in the world."""
        rotation = torch.as_tensor(cam_dir, dtype=dtype, device=device).reshape(-1, 3, 3).mT
        return cls(
            _compose(rotation, -rotation @ _vectors("cam_pos", cam_pos, dtype, device)[..., None]),
            requires_grad,
            backend,
        )

    @classmethod
    def from_lookat(
        cls,
        eye: Any,
        at: Any,
        up: Any,
        dtype: torch.dtype = torch.float32,
        device: Any = None,
        requires_grad: bool = False,
        backend: str | None = None,
    ) -> "CameraExtrinsics":
        named = {"eye": eye, "at": at, "up": up}
        eye, at, up = torch.broadcast_tensors(*(_vectors(name, value, dtype, device) for name, value in named.items()))
        back = F.normalize(eye - at)
        right = F.normalize(torch.linalg.cross(up, back))
        axes = torch.stack([right, torch.linalg.cross(back, right), back], 2)
        return cls.from_camera_pose(eye, axes, dtype, device, requires_grad, backend)

    @classmethod
    def cat(cls, cameras: Sequence["CameraExtrinsics"]) -> "CameraExtrinsics":
        return cls(torch.cat([camera.view_matrix() for camera in cameras]))

    def _trainable(self) -> Tensor:
        if self.params.requires_grad or self._is_chosen or self.params.shape[1] == _RIGID:
            return self.params.requires_grad_()
        return _rigid_parameters(self.view_matrix()).requires_grad_()

    @classmethod
    def available_backends(cls) -> tuple[str, ...]:
        return tuple(_BACKENDS)

    @property
    def backend_name(self) -> str:
        return next(name for name, width in _BACKENDS.items() if width == self.params.shape[1])

    def switch_backend(self, backend_name: str) -> None:
        matrices, width = self.view_matrix().detach(), choose("CameraExtrinsics", "backend", backend_name, _BACKENDS)
        params = _rigid_parameters(matrices) if width == _RIGID else matrices.flatten(1)
        self.params, self._is_chosen = params.requires_grad_(self.requires_grad), True

    def view_matrix(self) -> Tensor:
        """[cameras, 4, 4], from the world to each camera. It is a copy, which the caller may edit."""
        if self.params.shape[1] != _RIGID:
            return self.params.view(-1, 4, 4).clone()
        first, second, translation = self.params.split(3, 1)
        x, z = F.normalize(first), F.normalize(torch.linalg.cross(first, second))
        return _compose(torch.stack([x, torch.linalg.cross(z, x), z], 1), translation[..., None])

    def inv_view_matrix(self) -> Tensor:
        return _compose(self.R.mT, self.cam_pos())

    @torch.no_grad()
    def update(self, mat: Tensor) -> None:
        """In place, so that an optimiser, or the batch that this was taken from, sees it."""
        mat = mat.reshape(-1, 4, 4)
        self.params.copy_(_rigid_parameters(mat) if self.params.shape[1] == _RIGID else mat.flatten(1))

    @property
    def R(self) -> Tensor:
        return self.view_matrix()[:, :3, :3]

    @R.setter
    def R(self, value: Tensor) -> None:
        self.update(_compose(value.expand(len(self), 3, 3), self.t))

    @property
    def t(self) -> Tensor:
        return self.view_matrix()[:, :3, 3:]

    @t.setter
    def t(self, value: Tensor) -> None:
        self.update(_compose(self.R, value.reshape(-1, 3, 1).expand(len(self), 3, 1)))

    def cam_pos(self) -> Tensor:
        """[cameras, 3, 1] in the world, like the three axes."""
        return -self.R.mT @ self.t

    def cam_right(self) -> Tensor:
        return self.R[:, 0, :, None]

    def cam_up(self) -> Tensor:
        return self.R[:, 1, :, None]

    def cam_forward(self) -> Tensor:
        """The camera's +z, which points away from what it sees."""
        return self.R[:, 2, :, None]

    def translate(self, t: Tensor) -> None:
        self.t = self.t - self.R @ t.reshape(-1, 3, 1)

    def move_right(self, amount: Any) -> None:
        self._move(0, amount)

    def move_up(self, amount: Any) -> None:
        self._move(1, amount)

    def move_forward(self, amount: Any) -> None:
        self._move(2, amount)

    def _move(self, axis: int, amount: Any) -> None:
        self.t = self.t - torch.eye(3).to(self.params)[axis, :, None] * torch.as_tensor(amount).to(self.params).view(
            -1, 1, 1
        )

    def rotate(self, yaw: Any = None, pitch: Any = None, roll: Any = None) -> None:
        """In radians about the camera's own axes, in this order."""
        for angle, (first, second) in (yaw, (0, 2)), (pitch, (2, 1)), (roll, (0, 1)):
            if angle is not None:
                spin = self.params.new_zeros(len(self), 4, 4)
                spin[:, second, first] = torch.as_tensor(angle).to(self.params)
                self.update(torch.linalg.matrix_exp((spin - spin.mT).double()).to(spin) @ self.view_matrix())

    def transform(self, vectors: Tensor) -> Tensor:
        """[points, 3] or [cameras, points, 3] in the world, as [cameras, points, 3] in each camera's space."""
        return apply(self.R, vectors) + self.t.mT

    def inv_transform_rays(self, ray_orig: Tensor, ray_dir: Tensor) -> tuple[Tensor, Tensor]:
        return apply(self.R.mT, ray_orig - self.t.mT), apply(self.R.mT, ray_dir)


def apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Not a matrix product, which may round to TF32 and on some Radeon cards is wrong for very many rows."""
    columns = zip(matrices[:, None].unbind(-1), vectors.split(1, -1), strict=True)
    first, *rest = (column * weights for column, weights in columns)
    return sum(rest, first)


def _vectors(name: str, value: Any, dtype: torch.dtype, device: Any) -> Tensor:
    vectors = torch.as_tensor(value, dtype=dtype, device=device).squeeze(-1)
    if vectors.shape[-1:] != (3,):
        raise shape_error("CameraExtrinsics", name, "[3] or [cameras, 3]", vectors)
    return vectors.reshape(-1, 3)


def _compose(rotation: Tensor, translation: Tensor) -> Tensor:
    top = torch.cat([rotation.expand(len(translation), 3, 3), translation], 2)
    return torch.cat([top, top.new_tensor([0, 0, 0, 1]).expand(len(top), 1, 4)], 1)


def _rigid_parameters(matrices: Tensor) -> Tensor:
    return torch.cat([matrices[:, 0, :3], matrices[:, 1, :3], matrices[:, :3, 3]], 1)
