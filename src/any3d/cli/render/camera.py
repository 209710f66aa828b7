"""The camera that circles a model, once the model has been fitted into the unit ball."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from any3d.mesh import shapes

DISTANCE = 4.0
PIXELS_AT_ONCE = 2**20
_MARGIN = 1.03
UP_AXES = {"y": (1, 0), "z": (0, 1), "-y": (-1, 0), "-z": (0, -1)}
"""The y and z of the direction that is to point up."""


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

    def strips(self, scale: int = 1) -> list[tuple[int, int]]:
        """The first row and the number of rows of each part in which a picture of `scale` times the size is drawn."""
        rows = max(PIXELS_AT_ONCE // (self.width * scale**2), 1)
        return [(top, min(rows, self.height - top)) for top in range(0, self.height, rows)]

    def view(self) -> Tensor:
        """[1, 4, 4] world to camera, which looks along -z with +y up."""
        view = shapes.look_at_origin(torch.tensor([self.azimuth]), self.elevation, DISTANCE)
        y, z = UP_AXES[self.up]
        return view @ torch.tensor([[1.0, 0, 0, 0], [0, y, z, 0], [0, -z, y, 0], [0, 0, 0, 1]])

    def projection(self) -> Tensor:
        return shapes.perspective(2 * self.focal / self.height, self.width / self.height, DISTANCE - 2, DISTANCE + 2)
