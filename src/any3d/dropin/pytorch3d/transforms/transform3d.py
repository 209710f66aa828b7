"""Batches of 4 x 4 transforms that act on rows: the translation is the last row, and `a.compose(b)` does a first."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import choose, shape_error

from ._lie import se3_log_map
from .rotation_conversions import about_axis


class Transform3d:
    def __init__(self, dtype: torch.dtype = torch.float32, device: Any = "cpu", matrix: Tensor | None = None) -> None:
        if matrix is None:
            matrix = torch.eye(4, dtype=dtype, device=device)
        if matrix.ndim not in (2, 3) or matrix.shape[-2:] != (4, 4):
            raise shape_error("Transform3d", "matrix", "[N, 4, 4] or [4, 4]", matrix)
        self._matrix, self.dtype, self.device = matrix.reshape(-1, 4, 4), matrix.dtype, matrix.device

    def __len__(self) -> int:
        return len(self._matrix)

    def __getitem__(self, index: Any) -> "Transform3d":
        return Transform3d(matrix=self._matrix[index])

    def get_matrix(self) -> Tensor:
        return self._matrix.clone()

    def get_se3_log(self, eps: float = 1e-4, cos_bound: float = 1e-4) -> Tensor:
        return se3_log_map(self._matrix, eps, cos_bound)

    def compose(self, *others: "Transform3d") -> "Transform3d":
        if strangers := [other for other in others if not isinstance(other, Transform3d)]:
            raise ValueError(f"compose takes only Transform3d, got {type(strangers[0]).__name__}")
        return Transform3d(matrix=functools.reduce(_product, (other._matrix for other in others), self._matrix))

    def inverse(self, invert_composed: bool = False) -> "Transform3d":
        return Transform3d(matrix=self._matrix.inverse())

    def stack(self, *others: "Transform3d") -> "Transform3d":
        return Transform3d(matrix=torch.cat([each._matrix for each in (self, *others)]))

    def transform_points(self, points: Tensor, eps: float | None = None) -> Tensor:
        """[P, 3] or [N, P, 3]. `eps` keeps the divisor of a projection away from 0."""
        moved, w = _apply("points", F.pad(points, (0, 1), value=1), self._matrix).split([3, 1], -1)
        return moved / (w if eps is None else torch.where(w < 0, w.clamp_max(-eps), w.clamp_min(eps)))

    def transform_normals(self, normals: Tensor) -> Tensor:
        return _apply("normals", normals, self._matrix[:, :3, :3].mT.inverse())

    def _then(self, kind: Callable[..., "Transform3d"], *args: Any, **kwargs: Any) -> "Transform3d":
        return self.compose(kind(*args, **kwargs, device=self.device, dtype=self.dtype))

    def translate(self, *args: Any, **kwargs: Any) -> "Transform3d":
        return self._then(Translate, *args, **kwargs)

    def scale(self, *args: Any, **kwargs: Any) -> "Transform3d":
        return self._then(Scale, *args, **kwargs)

    def rotate(self, *args: Any, **kwargs: Any) -> "Transform3d":
        return self._then(Rotate, *args, **kwargs)

    def rotate_axis_angle(self, *args: Any, **kwargs: Any) -> "Transform3d":
        return self._then(RotateAxisAngle, *args, **kwargs)

    def clone(self) -> "Transform3d":
        return Transform3d(matrix=self.get_matrix())

    def to(self, device: Any, copy: bool = False, dtype: torch.dtype | None = None) -> "Transform3d":
        matrix = self._matrix.to(device=device, dtype=dtype, copy=copy)
        return self if matrix is self._matrix else Transform3d(matrix=matrix)

    def cpu(self) -> "Transform3d":
        return self.to("cpu")

    def cuda(self) -> "Transform3d":
        return self.to("cuda")


class Translate(Transform3d):
    def __init__(
        self, x: Any, y: Any = None, z: Any = None, dtype: torch.dtype = torch.float32, device: Any = None
    ) -> None:
        shift = _triples("Translate", x, y, z, dtype, device)
        super().__init__(matrix=torch.eye(4).to(shift) + F.pad(shift[:, None], (0, 1, 3, 0)))


class Scale(Transform3d):
    def __init__(
        self, x: Any, y: Any = None, z: Any = None, dtype: torch.dtype = torch.float32, device: Any = None
    ) -> None:
        if y is None and z is None and getattr(x, "ndim", 0) < 2:
            y = z = x
        super().__init__(matrix=torch.diag_embed(F.pad(_triples("Scale", x, y, z, dtype, device), (0, 1), value=1)))


class Rotate(Transform3d):
    def __init__(
        self, R: Tensor, dtype: torch.dtype = torch.float32, device: Any = None, orthogonal_tol: float = 1e-5
    ) -> None:
        """Like pytorch3d by default, it does not check that `R` is a rotation."""
        if R.ndim not in (2, 3) or R.shape[-2:] != (3, 3):
            raise shape_error("Rotate", "R", "[N, 3, 3] or [3, 3]", R)
        R = R.to(device=device, dtype=dtype)
        super().__init__(matrix=F.pad(R, (0, 1, 0, 1)) + torch.diag(R.new_tensor([0, 0, 0, 1])))


class RotateAxisAngle(Rotate):
    def __init__(
        self, angle: Any, axis: str = "X", degrees: bool = True, dtype: torch.dtype = torch.float32, device: Any = None
    ) -> None:
        angles = torch.as_tensor(angle, dtype=dtype, device=device).flatten()
        number = choose("RotateAxisAngle", "axis", axis.upper(), {"X": 0, "Y": 1, "Z": 2})
        super().__init__(about_axis(number, angles.deg2rad() if degrees else angles).mT, dtype)


def _triples(op: str, x: Any, y: Any, z: Any, dtype: torch.dtype, device: Any) -> Tensor:
    """[N, 3], from one such tensor or from three numbers or [N] tensors."""
    if getattr(x, "ndim", 0) == 2 and x.shape[1] == 3 and y is None and z is None:
        return torch.as_tensor(x, dtype=dtype, device=device)
    if y is None or z is None or any(getattr(value, "ndim", 0) > 1 for value in (x, y, z)):
        raise ValueError(f"{op} takes an [N, 3] tensor, or x, y and z as numbers or [N] tensors")
    device = x.device if device is None and isinstance(x, Tensor) else device
    columns = (torch.as_tensor(value, dtype=dtype, device=device).flatten() for value in (x, y, z))
    return torch.stack(torch.broadcast_tensors(*columns), 1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim == 3 and len(a) != len(b) and 1 not in (len(a), len(b)):
        raise ValueError(f"batch sizes must be equal or 1, got {len(a)} and {len(b)}")
    return a @ b


def _apply(name: str, rows: Tensor, matrices: Tensor) -> Tensor:
    if rows.ndim not in (2, 3) or rows.shape[-1] != matrices.shape[-1]:
        raise ValueError(
            f"Transform3d: {name} must have shape [P, 3] or [N, P, 3], got {rows.ndim} axes or another width"
        )
    result = _product(rows, matrices)
    return result[0] if rows.ndim == 2 and len(result) == 1 else result
