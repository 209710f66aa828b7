"""A batch of cameras: extrinsics and intrinsics together."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._holder import Holder
from .extrinsics import CameraExtrinsics
from .intrinsics import CameraIntrinsics, OrthographicIntrinsics, PinholeIntrinsics

# By the argument that selects each.
_POSES = {"eye": "from_lookat", "view_matrix": "from_view_matrix", "cam_pos": "from_camera_pose"}
_LENSES: dict[str, Any] = {"fov": PinholeIntrinsics.from_fov, "focal_x": PinholeIntrinsics.from_focal}
_PARTS = "extrinsics", "intrinsics"


class Camera(Holder):
    """It has the attributes of both its parts too."""

    def __init__(self, extrinsics: CameraExtrinsics, intrinsics: CameraIntrinsics) -> None:
        if len(extrinsics) != len(intrinsics) or extrinsics.device != intrinsics.device:
            found = " and ".join(f"{len(part)} on {part.device}" for part in (extrinsics, intrinsics))
            raise ValueError(f"Camera: extrinsics and intrinsics must agree in number and device, got {found}")
        self.extrinsics, self.intrinsics = extrinsics, intrinsics

    @classmethod
    def from_args(cls, **kwargs: Any) -> "Camera":
        """Takes the arguments of one constructor of each part, such as eye, at, up, and fov, width, height."""
        poses = [_POSES[name] for name in _POSES if name in kwargs]
        lenses = [_LENSES[name] for name in _LENSES if name in kwargs]
        if len(poses) != 1 or len(lenses) > 1 or not {"width", "height"} <= kwargs.keys():
            raise ValueError(
                f"Camera.from_args needs width, height, one of {', '.join(_POSES)}, and for a pinhole one of "
                f"{', '.join(_LENSES)}; got {', '.join(kwargs)}"
            )
        pose = getattr(CameraExtrinsics, poses[0])
        extrinsics = pose(**{name: kwargs.pop(name) for name in inspect.signature(pose).parameters if name in kwargs})
        shared = {"num_cameras": len(extrinsics), "device": extrinsics.device, "dtype": extrinsics.dtype}
        return cls(extrinsics, (lenses[0] if lenses else OrthographicIntrinsics.from_frustum)(**shared | kwargs))

    @classmethod
    def cat(cls, cameras: Sequence["Camera"]) -> "Camera":
        return cls(
            CameraExtrinsics.cat([c.extrinsics for c in cameras]),
            CameraIntrinsics.cat([c.intrinsics for c in cameras]),
        )

    def __len__(self) -> int:
        return len(self.extrinsics)

    def __getitem__(self, item: Any) -> "Camera":
        return Camera(self.extrinsics[item], self.intrinsics[item])

    def __iter__(self) -> Iterator["Camera"]:
        return (self[index] for index in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (owners := self._owners(name)):
            raise AttributeError(f"any3d's kaolin Camera has no {name}")
        return getattr(owners[0], name)

    def __setattr__(self, name: str, value: Any) -> None:
        for owner in self._owners(name):
            setattr(owner, name, value)
        if not self._owners(name):
            super().__setattr__(name, value)

    def _owners(self, name: str) -> list[Any]:
        """No part is looked up for a name of the camera's own, since a compiler asks for those before they exist."""
        if name.startswith("_") or name in _PARTS:
            return []
        return [part for part in (self.extrinsics, self.intrinsics) if hasattr(part, name)]

    def parameters(self) -> tuple[Tensor, Tensor]:
        return self.extrinsics.parameters(), self.intrinsics.parameters()

    def requires_grad_(self, val: bool = True) -> None:
        self.requires_grad = val

    def view_projection_matrix(self) -> Tensor:
        return self.intrinsics.projection_matrix() @ self.extrinsics.view_matrix()

    def transform(self, vectors: Tensor) -> Tensor:
        """From the world to normalised device coordinates. One camera keeps the shape, and several add their axis."""
        result = self.intrinsics.transform(self.extrinsics.transform(vectors))
        return result.reshape(vectors.shape) if len(self) == 1 else result

    def generate_rays(self) -> tuple[Tensor, Tensor]:
        """The origin and unit direction through each pixel's centre, [height * width, 3] each, top row first."""
        if len(self) != 1:
            raise ValueError(f"generate_rays: camera must be a single one, got {len(self)}")
        x, y = (torch.arange(size).to(self.intrinsics.params) - (size - 1) / 2 for size in (self.width, self.height))
        x, y = torch.meshgrid(x, y, indexing="xy")
        origins, directions = self.extrinsics.inv_transform_rays(*self.intrinsics.rays(x.flatten(), y.flatten()))
        return origins[0], F.normalize(directions[0])
