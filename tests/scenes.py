"""Small scenes, and the comparison of an op with its float64 twin."""

import os

import pytest
import torch
import trimesh

from any3d.checking import twin_errors
from any3d.mesh import shapes

# Two orders of the same float32 sums agree only to about 1e-4 in the gradient of a long Gaussian's rotation. The twin
# in float32 is as far from the twin in float64.
SPLAT_GRADIENT_NOISE = 1e-3
large = pytest.mark.skipif("ANY3D_LARGE_TESTS" not in os.environ, reason="needs 30 GB: set ANY3D_LARGE_TESTS=1")
HOSTILE = [float("nan"), float("inf"), -float("inf"), 3e38, -3e38, 1e-42, 0.0, -1.0, 2.0**31, 1e10]


def torus(device, views=2, rings=14, sides=8, distance=2.6, near=0.1, far=20.0):
    """Clip-space vertices and triangles."""
    vertices, tri = shapes.torus(rings, sides)
    cameras = shapes.perspective(2.2, 1.0, near, far) @ shapes.look_at_origin(torch.arange(views) + 0.7, 0.5, distance)
    return shapes.transform(vertices, cameras).to(device), tri.to(device)


def sphere(subdivisions):
    """The vertices and the 20 * 4^subdivisions triangles of the unit sphere."""
    ball = trimesh.creation.icosphere(subdivisions)
    return torch.tensor(ball.vertices).float(), torch.tensor(ball.faces).int()


def atlas(device, cells):
    """The texture coordinates and clip-space vertices of 2 * cells^2 uneven triangles that fill the image."""
    uv = torch.cartesian_prod(*[torch.linspace(0, 1, cells + 1)] * 2)
    uv += (torch.rand_like(uv) - 0.5) * (0.4 / cells) * ((uv > 0) & (uv < 1))
    corner = torch.arange(len(uv)).view(cells + 1, -1)[:-1, :-1].reshape(-1, 1)
    tri = (corner + torch.tensor([0, 1, cells + 2, 0, cells + 2, cells + 1])).view(-1, 3).int()
    pos = torch.cat([2 * uv - 1, torch.tensor([0.0, 1]).expand_as(uv)], 1)[None]
    return uv.to(device), pos.to(device), tri.to(device)


def soup(device, count=20, size=0.5):
    """Unconnected triangles that pass through each other."""
    xyz = (torch.rand(count, 1, 3) - 0.5 + (torch.rand(count, 3, 3) - 0.5) * size).view(1, -1, 3)
    w = 1 + torch.rand(1, 3 * count, 1)
    return torch.cat([xyz * w, w], -1).to(device), torch.arange(3 * count).view(-1, 3).int().to(device)


def flat(points, device, z=0.0):
    """[1, vertices, 4] positions from (x, y) pairs."""
    return torch.tensor([[[x, y, z, 1.0] for x, y in points]], device=device)


def quad(device, half=1.0, z=0.0):
    corners = [(-half, -half), (half, -half), (half, half), (-half, half)]
    return flat(corners, device, z), torch.tensor([[0, 1, 2], [0, 2, 3]], dtype=torch.int32, device=device)


def hostile(*shape, device):
    """Ordinary values, a third of them replaced by ones that break careless index arithmetic."""
    values = torch.tensor(HOSTILE)[torch.randint(len(HOSTILE), shape)]
    return torch.where(torch.rand(shape) < 1 / 3, values, torch.randn(shape)).to(device)


def assert_matches_twin(op, twin, inputs, tolerance=1e-5, grad_tolerance=1e-4):
    outputs, gradients = twin_errors(op, twin, inputs)
    assert max(outputs) <= tolerance, outputs
    assert max(gradients) <= grad_tolerance, gradients
