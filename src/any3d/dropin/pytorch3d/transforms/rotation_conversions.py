"""Rotations in several forms, with any leading axes. Quaternions are (w, x, y, z), and matrices act on columns."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import shape_error


def cross_matrix(v: Tensor) -> Tensor:
    """The matrix that takes u to v x u."""
    (x, y, z), zero = v.unbind(-1), torch.zeros_like(v[..., 0])
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


def check_shape(op: str, name: str, value: Tensor, *last: int) -> None:
    if value.shape[-len(last) :] != last:
        raise shape_error(op, name, f"[..., {', '.join(map(str, last))}]", value)


def standardize_quaternion(quaternions: Tensor) -> Tensor:
    return quaternions.where(quaternions[..., :1] >= 0, -quaternions)


def quaternion_invert(quaternion: Tensor) -> Tensor:
    return torch.cat([quaternion[..., :1], -quaternion[..., 1:]], -1)


def quaternion_raw_multiply(a: Tensor, b: Tensor) -> Tensor:
    (s, u), (t, v) = (
        q.split([1, 3], -1) for q in torch.broadcast_tensors(*(q.to(torch.result_type(a, b)) for q in (a, b)))
    )
    return torch.cat([s * t - (u * v).sum(-1, keepdim=True), s * v + t * u + torch.linalg.cross(u, v)], -1)


def quaternion_multiply(a: Tensor, b: Tensor) -> Tensor:
    return standardize_quaternion(quaternion_raw_multiply(a, b))


def quaternion_apply(quaternion: Tensor, point: Tensor) -> Tensor:
    check_shape("quaternion_apply", "point", point, 3)
    turned = quaternion_raw_multiply(quaternion, F.pad(point, (1, 0)))
    return quaternion_raw_multiply(turned, quaternion_invert(quaternion))[..., 1:]


def quaternion_to_matrix(quaternions: Tensor) -> Tensor:
    """Of any length."""
    check_shape("quaternion_to_matrix", "quaternions", quaternions, 4)
    w, v = quaternions[..., 0, None, None], quaternions[..., 1:]
    identity = torch.eye(3, dtype=v.dtype, device=v.device)
    twice_crossed = v[..., None] * v[..., None, :] - v.square().sum(-1)[..., None, None] * identity
    return identity + (w * cross_matrix(v) + twice_crossed) * (2 / quaternions.square().sum(-1))[..., None, None]


def matrix_to_quaternion(matrix: Tensor) -> Tensor:
    """With w >= 0. Each row of the table is the quaternion times 4 of one of its parts, and the largest is used."""
    check_shape("matrix_to_quaternion", "matrix", matrix, 3, 3)
    trace, skew = matrix.diagonal(0, -2, -1).sum(-1, keepdim=True), matrix - matrix.mT
    axis = torch.stack([skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]], -1)
    symmetric = matrix + matrix.mT + torch.diag_embed((1 - trace).expand_as(axis))
    table = torch.cat([torch.cat([1 + trace, axis], -1)[..., None, :], torch.cat([axis[..., None], symmetric], -1)], -2)
    largest, row = table.diagonal(0, -2, -1).max(-1, keepdim=True)
    return standardize_quaternion(table.take_along_dim(row[..., None], -2)[..., 0, :] / (2 * largest.sqrt()))


def axis_angle_to_quaternion(axis_angle: Tensor) -> Tensor:
    check_shape("axis_angle_to_quaternion", "axis_angle", axis_angle, 3)
    half = axis_angle.norm(dim=-1, keepdim=True) / 2
    return torch.cat([half.cos(), axis_angle * (half / math.pi).sinc() / 2], -1)


def quaternion_to_axis_angle(quaternions: Tensor) -> Tensor:
    half = torch.atan2(quaternions[..., 1:].norm(dim=-1, keepdim=True), quaternions[..., :1])
    return 2 * quaternions[..., 1:] / (half / math.pi).sinc()


def axis_angle_to_matrix(axis_angle: Tensor, fast: bool = False) -> Tensor:
    return quaternion_to_matrix(axis_angle_to_quaternion(axis_angle))


def matrix_to_axis_angle(matrix: Tensor, fast: bool = False) -> Tensor:
    return quaternion_to_axis_angle(matrix_to_quaternion(matrix))


def rotation_6d_to_matrix(d6: Tensor) -> Tensor:
    """The first two rows, made orthonormal (Zhou et al., "On the Continuity of Rotation Representations")."""
    x, second = F.normalize(d6[..., :3], dim=-1), d6[..., 3:]
    y = F.normalize(second - x * (x * second).sum(-1, keepdim=True), dim=-1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], -2)


def matrix_to_rotation_6d(matrix: Tensor) -> Tensor:
    return matrix[..., :2, :].flatten(-2).clone()


def about_axis(axis: int, angle: Tensor) -> Tensor:
    return axis_angle_to_matrix(F.pad(angle[..., None], (axis, 2 - axis)))


def _axes(convention: str) -> list[int]:
    if len(convention) != 3 or not {*convention} <= {*"XYZ"} or convention[1] in convention[::2]:
        raise ValueError(f"convention must be three of X, Y and Z with no two alike in a row, got {convention!r}")
    return ["XYZ".index(letter) for letter in convention]


def euler_angles_to_matrix(euler_angles: Tensor, convention: str) -> Tensor:
    check_shape("euler_angles_to_matrix", "euler_angles", euler_angles, 3)
    return functools.reduce(torch.matmul, map(about_axis, _axes(convention), euler_angles.unbind(-1)))


def matrix_to_euler_angles(matrix: Tensor, convention: str) -> Tensor:
    check_shape("matrix_to_euler_angles", "matrix", matrix, 3, 3)
    i, j, last = _axes(convention)
    k, sign = 3 - i - j, 1 if (j - i) % 3 == 1 else -1
    m = matrix.movedim((-2, -1), (0, 1))
    if last == i:
        angles = m[j, i].atan2(-sign * m[k, i]), m[i, i].clamp(-1, 1).acos(), m[i, j].atan2(sign * m[i, k])
    else:
        angles = (
            (-sign * m[j, k]).atan2(m[k, k]),
            (sign * m[i, k]).clamp(-1, 1).asin(),
            (-sign * m[i, j]).atan2(m[i, i]),
        )
    return torch.stack(angles, -1)


def random_quaternions(n: int, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    return standardize_quaternion(F.normalize(torch.randn(n, 4, dtype=dtype, device=device)))


def random_rotations(n: int, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    return quaternion_to_matrix(random_quaternions(n, dtype, device))


def random_rotation(dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    return random_rotations(1, dtype, device)[0]
