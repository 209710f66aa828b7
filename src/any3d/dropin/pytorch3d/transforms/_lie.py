"""Exponential and logarithmic maps of rotations, and of rigid motions as matrices that act on rows."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .rotation_conversions import axis_angle_to_matrix, check_shape, cross_matrix, matrix_to_axis_angle


def acos_linear_extrapolation(x: Tensor, bounds: tuple[float, float] = (-1 + 1e-4, 1 - 1e-4)) -> Tensor:
    """The arc cosine, continued by its tangents outside `bounds`, so that its slope stays finite."""
    if not -1 < bounds[0] <= bounds[1] < 1:
        raise ValueError(f"acos_linear_extrapolation: bounds must ascend within (-1, 1), got {bounds}")
    low, high = ((1 - bound**2) ** -0.5 for bound in bounds)
    return x.clamp(*bounds).acos() + low * (bounds[0] - x).relu() - high * (x - bounds[1]).relu()


def so3_rotation_angle(R: Tensor, eps: float = 1e-4, cos_angle: bool = False, cos_bound: float = 1e-4) -> Tensor:
    check_shape("so3_rotation_angle", "R", R, 3, 3)
    cosine = (R.diagonal(0, -2, -1).sum(-1) - 1) / 2
    if (cosine.abs() > 1 + eps / 2).any():
        raise ValueError("so3_rotation_angle: R must hold rotations, and a trace lies outside -1 to 3")
    if cos_angle:
        return cosine
    return acos_linear_extrapolation(cosine, (cos_bound - 1, 1 - cos_bound)) if cos_bound > 0 else cosine.acos()


def so3_relative_angle(
    R1: Tensor, R2: Tensor, cos_angle: bool = False, cos_bound: float = 1e-4, eps: float = 1e-4
) -> Tensor:
    return so3_rotation_angle(R1 @ R2.mT, eps, cos_angle, cos_bound)


def so3_exp_map(log_rot: Tensor, eps: float = 1e-4) -> Tensor:
    """The maps need no guard against small angles here, so `eps` and `cos_bound` have no effect."""
    return axis_angle_to_matrix(log_rot)


def so3_log_map(R: Tensor, eps: float = 1e-4, cos_bound: float = 1e-4) -> Tensor:
    return matrix_to_axis_angle(R)


def se3_exp_map(log_transform: Tensor, eps: float = 1e-4) -> Tensor:
    """[N, 6], translation first, gives [N, 4, 4]."""
    check_shape("se3_exp_map", "log_transform", log_transform, 6)
    velocity, spin = log_transform.split(3, -1)
    top = torch.cat([so3_exp_map(spin), _swept(spin) @ velocity[..., None]], -1)
    return (F.pad(top, (0, 0, 0, 1)) + torch.diag(top.new_tensor([0, 0, 0, 1]))).mT


def se3_log_map(transform: Tensor, eps: float = 1e-4, cos_bound: float = 1e-4) -> Tensor:
    check_shape("se3_log_map", "transform", transform, 4, 4)
    if (transform[..., :3, 3].abs() > 1e-8).any():
        raise ValueError("se3_log_map: the translation belongs in the last row, and the last column must be 0 above it")
    spin = so3_log_map(transform[..., :3, :3].mT)
    return torch.cat([torch.linalg.solve(_swept(spin), transform[..., 3, :3]), spin], -1)


def _swept(spin: Tensor) -> Tensor:
    """The mean of the rotations on the way to `spin`, which takes a velocity to the translation."""
    angle, cross = spin.norm(dim=-1)[..., None, None], cross_matrix(spin)
    wide = angle.clamp_min(0.1)
    cubic = torch.where(angle < 0.1, 1 / 6 - angle**2 / 120 + angle**4 / 5040, (wide - wide.sin()) / wide**3)
    return torch.eye(3).to(spin) + cross * (angle / (2 * math.pi)).sinc() ** 2 / 2 + cubic * (cross @ cross)
