"""Placing a camera, which looks along its own +z with +x to the left. Points are rows: view = world @ R + T."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import shape_error

from .._absent import absent

__getattr__ = absent(__name__, "CamerasBase FoVPerspectiveCameras PerspectiveCameras")


def camera_position_from_spherical_angles(
    distance: Any, elevation: Any, azimuth: Any, degrees: bool = True, device: Any = "cpu"
) -> Tensor:
    """[N, 3], with y up and azimuth 0 along z."""
    distance, *angles = torch.broadcast_tensors(*(_floats(v, device).flatten() for v in (distance, elevation, azimuth)))
    e, a = (angle.deg2rad() if degrees else angle for angle in angles)
    return distance[:, None] * torch.stack([e.cos() * a.sin(), e.sin(), e.cos() * a.cos()], 1)


def look_at_rotation(
    camera_position: Any, at: Any = ((0, 0, 0),), up: Any = ((0, 1, 0),), device: Any = "cpu"
) -> Tensor:
    """[N, 3, 3], whose columns are the camera's axes. As in pytorch3d, `up` along the view leaves x and y at zero."""
    named = {"camera_position": camera_position, "at": at, "up": up}
    eye, at, up = torch.broadcast_tensors(*(_points(name, value, device) for name, value in named.items()))
    z = F.normalize(at - eye, eps=1e-5)
    x = F.normalize(torch.linalg.cross(up, z), eps=1e-5)
    y = F.normalize(torch.linalg.cross(z, x), eps=1e-5)
    # Looking almost along `up`, x comes out too short to trust, and y still has a direction.
    x = torch.where((x.abs() <= 5e-3).all(1, keepdim=True), F.normalize(torch.linalg.cross(y, z), eps=1e-5), x)
    return torch.stack([x, y, z], 2)


def look_at_view_transform(
    dist: Any = 1.0,
    elev: Any = 0.0,
    azim: Any = 0.0,
    degrees: bool = True,
    eye: Any = None,
    at: Any = ((0, 0, 0),),
    up: Any = ((0, 1, 0),),
    device: Any = "cpu",
) -> tuple[Tensor, Tensor]:
    """R and T, for a camera at `eye`, or else at those spherical coordinates around `at`."""
    if eye is None:
        eye = camera_position_from_spherical_angles(dist, elev, azim, degrees, device) + _points("at", at, device)
    rotation = look_at_rotation(eye, at, up, device)
    return rotation, -(_points("eye", eye, device)[:, None] @ rotation)[:, 0]


def _floats(value: Any, device: Any) -> Tensor:
    return (
        value.to(device)
        if isinstance(value, Tensor) and value.is_floating_point()
        else torch.as_tensor(value, device=device).float()
    )


def _points(name: str, value: Any, device: Any) -> Tensor:
    if (points := _floats(value, device)).shape[-1:] != (3,):
        raise shape_error("look_at_view_transform", name, "[N, 3]", points)
    return points.reshape(-1, 3)
