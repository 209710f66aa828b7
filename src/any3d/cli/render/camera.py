"""The camera that circles a model, once the model has been fitted into the unit ball."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from any3d.mesh import shapes

DISTANCE = 4.0
_MARGIN = 1.03
_Z_UP_TO_Y_UP = [[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]]


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    azimuth: float
    elevation: float
    up: str

    @property
    def focal(self) -> float:
        """In pixels, so that the ball just fits the shorter side."""
        return math.sqrt(DISTANCE**2 - 1) / _MARGIN * min(self.width, self.height) / 2

    def view(self) -> Tensor:
        """[1, 4, 4] world to camera, which looks along -z with +y up."""
        view = shapes.look_at_origin(torch.tensor([self.azimuth]), self.elevation, DISTANCE)
        return view @ torch.tensor(_Z_UP_TO_Y_UP) if self.up == "z" else view

    def projection(self) -> Tensor:
        return shapes.perspective(2 * self.focal / self.height, self.width / self.height, DISTANCE - 2, DISTANCE + 2)
