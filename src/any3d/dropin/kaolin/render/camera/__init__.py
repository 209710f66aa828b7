from .camera import Camera
from .extrinsics import CameraExtrinsics
from .intrinsics import (
    CameraFOV,
    CameraIntrinsics,
    OrthographicIntrinsics,
    PinholeIntrinsics,
    down_from_homogeneous,
    up_to_homogeneous,
)

__all__ = [
    "Camera",
    "CameraExtrinsics",
    "CameraFOV",
    "CameraIntrinsics",
    "OrthographicIntrinsics",
    "PinholeIntrinsics",
    "down_from_homogeneous",
    "up_to_homogeneous",
]
