"""Generated geometry and cameras, for rendering models, self-checks and benchmarks."""

import math

import torch
from torch import Tensor


def torus(rings: int, sides: int, thickness: float = 0.3) -> tuple[Tensor, Tensor]:
    """The vertices, within the unit ball, and the 2 * rings * sides triangles of a closed torus that faces +z."""
    ring, side = torch.meshgrid(torch.arange(rings), torch.arange(sides), indexing="ij")
    around, through = ring * (2 * math.pi / rings), side * (2 * math.pi / sides)
    radius = 1 - thickness + thickness * through.cos()
    vertices = torch.stack([radius * around.cos(), radius * around.sin(), thickness * through.sin()], -1)
    a, b, c, d = ((ring + i) % rings * sides + (side + j) % sides for i, j in ((0, 0), (1, 0), (1, 1), (0, 1)))
    return vertices.view(-1, 3), torch.stack([a, b, c, a, c, d], -1).view(-1, 3).int()


def look_at_origin(azimuth: Tensor, elevation: float, distance: float) -> Tensor:
    """[views, 4, 4] world-to-camera matrices. Angles are in radians, +y is up, and azimuth 0 looks from +z."""
    tilt = torch.full_like(azimuth, elevation)
    back = torch.stack([azimuth.sin() * tilt.cos(), tilt.sin(), azimuth.cos() * tilt.cos()], -1)
    right = torch.stack([azimuth.cos(), torch.zeros_like(azimuth), -azimuth.sin()], -1)
    view = torch.eye(4).repeat(len(azimuth), 1, 1).to(azimuth)
    view[:, :3, :3] = torch.stack([right, torch.linalg.cross(back, right), back], 1)
    view[:, 2, 3] = -distance
    return view


def perspective(focal: float, aspect: float, near: float, far: float) -> Tensor:
    """OpenGL's projection matrix. `focal` is 1 / tan of half the vertical field of view; `aspect` is width / height."""
    depth = [0, 0, (far + near) / (near - far), 2 * far * near / (near - far)]
    return torch.tensor([[focal / aspect, 0, 0, 0], [0, focal, 0, 0], depth, [0, 0, -1, 0]])


def transform(vertices: Tensor, matrices: Tensor) -> Tensor:
    """[views, vertices, 4] homogeneous points, from [vertices, 3] points and [views, 4, 4] matrices."""
    # Not a matrix product: PyTorch's is wrong above 2^19 rows on some Radeon cards, and may be rounded to TF32.
    columns = matrices[:, None].unbind(-1)
    return columns[3] + columns[0] * vertices[:, 0:1] + columns[1] * vertices[:, 1:2] + columns[2] * vertices[:, 2:3]
