"""Small meshes for the cases."""

import math

import torch
from torch import Tensor

from any3d.surface import Surface


def sheet(rows: int, columns: int, wraps: bool = False) -> Tensor:
    """The faces of a grid of `rows` by `columns` vertices, which may close in both directions."""
    a = torch.arange(rows * columns, dtype=torch.int32).view(rows, columns)
    b, c, d = a.roll(-1, 0), a.roll((-1, -1), (0, 1)), a.roll(-1, 1)
    faces = torch.stack([a, b, c, a, c, d], 2)
    return (faces if wraps else faces[:-1, :-1]).reshape(-1, 3)


def torus(rows: int = 12, columns: int = 7, noise: float = 0.01) -> Surface:
    """It is closed, faces outward, and lies within 0.45 of the origin."""
    u, v = torch.meshgrid(*(torch.arange(n) * 2 * math.pi / n for n in (rows, columns)), indexing="ij")
    radius = 0.3 + 0.12 * v.cos()
    vertices = torch.stack([radius * u.cos(), radius * u.sin(), 0.12 * v.sin()], 2).view(-1, 3)
    return Surface(vertices + noise * (2 * torch.rand_like(vertices) - 1), sheet(rows, columns, wraps=True))


def cube(cuts: int) -> Surface:
    """The unit cube, facing outward, with `cuts` squares along each edge."""
    square, faces = torch.cartesian_prod(*[torch.arange(cuts + 1)] * 2), sheet(cuts + 1, cuts + 1)
    sides = [torch.nn.functional.pad(square, (0, 1), value=z).roll(axis, 1) for axis in range(3) for z in (0, cuts)]
    points, welded = torch.cat(sides).unique(dim=0, return_inverse=True)
    all_faces = torch.cat([(faces if side % 2 else faces.flip(1)) + side * len(square) for side in range(6)])
    return Surface(points / cuts, welded[all_faces].int())


def with_mixed_winding(faces: Tensor) -> Tensor:
    return faces.flip(1).where(torch.rand(len(faces), 1, device=faces.device) < 0.5, faces)


def dirty() -> Surface:
    """A torus with holes, mixed winding, a fin, a duplicate, a collapsed face, a speck and a stray vertex."""
    vertices, faces = torus()
    n = len(vertices)
    fin, speck, repeating = [*faces[40, :2], n], [n + 1, n + 2, n + 3], [5, 5, 9]
    extra = torch.tensor([fin, speck, repeating, faces[90].roll(1).tolist()], dtype=torch.int32)
    faces = torch.cat([faces[torch.arange(len(faces)) % 23 > 1], extra])
    vertices = torch.cat([vertices, torch.rand(1, 3), 1e-3 * torch.rand(4, 3)])
    return Surface(vertices, with_mixed_winding(faces[torch.randperm(len(faces))]))


def area_and_volume(vertices: Tensor, faces: Tensor) -> Tensor:
    a, b, c = vertices.cpu().double()[faces.cpu().long()].unbind(1)
    crosses = torch.linalg.cross(b - a, c - a)
    return torch.stack([crosses.norm(dim=1).sum() / 2, (crosses * a).sum() / 6])
