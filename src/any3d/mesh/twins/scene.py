"""The scene of the mesh ops' cases."""

import torch
from torch import Tensor

from any3d.mesh import shapes

RESOLUTION = (29, 44)  # no multiple of any wave size or tile


def torus_scene(distance: float = 2.6) -> tuple[Tensor, Tensor]:
    """`pos` and `tri` of a torus from two cameras."""
    vertices, tri = shapes.torus(14, 8)
    cameras = shapes.perspective(2.2, 1.0, 0.1, 20.0) @ shapes.look_at_origin(torch.tensor([0.7, 1.7]), 0.5, distance)
    return shapes.transform(vertices, cameras), tri
