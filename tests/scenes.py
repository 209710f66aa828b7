"""Small scenes, and the comparison of an op with its float64 twin."""

import torch

from any3d.mesh import shapes

HOSTILE = [float("nan"), float("inf"), -float("inf"), 3e38, -3e38, 1e-42, 0.0, -1.0, 2.0**31, 1e10]


def torus(device, views=2, rings=14, sides=8, distance=2.6, near=0.1, far=20.0):
    """Clip-space vertices and triangles."""
    vertices, tri = shapes.torus(rings, sides)
    cameras = shapes.perspective(2.2, 1.0, near, far) @ shapes.look_at_origin(torch.arange(views) + 0.7, 0.5, distance)
    return shapes.transform(vertices, cameras).to(device), tri.to(device)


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


def relative_error(got, want):
    return ((got.cpu().double() - want.cpu()).norm() / want.cpu().norm().clamp_min(1e-30)).item()


def assert_matches_twin(op, twin, inputs, tolerance=1e-5, grad_tolerance=1e-4):
    """Compare outputs, and the gradients of every input under random cotangents."""
    ours = [value.detach().requires_grad_() for value in inputs]
    theirs = [value.detach().cpu().double().requires_grad_() for value in inputs]
    got, want = (out if isinstance(out, tuple) else (out,) for out in (op(*ours), twin(*theirs)))
    for i, (a, b) in enumerate(zip(got, want, strict=True)):
        assert a.shape == b.shape and a.dtype == torch.float32
        assert relative_error(a, b) <= tolerance, f"output {i}"
    cotangents = [torch.randn(out.shape) for out in want]
    for outputs in (got, want):
        sum((out * c.to(out)).sum() for out, c in zip(outputs, cotangents, strict=True)).backward()
    for i, pair in enumerate(zip(ours, theirs, strict=True)):
        a, b = (torch.zeros_like(value) if value.grad is None else value.grad for value in pair)
        assert relative_error(a, b) <= grad_tolerance, f"gradient {i}"
