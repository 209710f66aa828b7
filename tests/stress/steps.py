"""One training step of each family, whose `size` multiplies its work. Each returns its result, and then gradients."""

import math

import pytest
import torch
import torch.nn.functional as F

from any3d import attention, geometry, mesh, sparse, splat
from any3d.checking import relative_error
from any3d.mesh import shapes


def mesh_step(device, size=1):
    side, (vertices, tri) = (
        round(24 * math.sqrt(size)),
        shapes.torus(round(16 * math.sqrt(size)), round(9 * math.sqrt(size))),
    )
    camera = shapes.perspective(2.4, 1.0, 0.1, 20.0) @ shapes.look_at_origin(torch.zeros(1), 0.5, 2.6)
    pos, tri = shapes.transform(vertices, camera).to(device).requires_grad_(), tri.to(device)
    uv, tex = vertices[:, :2].to(device), torch.rand(1, 16, 16, 3, device=device, requires_grad=True)

    def step():
        rast, rast_db = mesh.rasterize(pos, tri, (side, side))
        image = mesh.antialias(mesh.texture(tex, *mesh.interpolate(uv, rast, tri, rast_db, "all")), rast, pos, tri)
        return image.detach(), *torch.autograd.grad(image.square().mean(), (pos, tex))

    return step


def splat_step(device, size=1):
    count, side = 200 * size, round(24 * math.sqrt(size))
    means = torch.rand(count, 3, device=device) + torch.tensor([-0.5, -0.5, 2], device=device)
    scales = (1.5 + torch.rand_like(means)) / side  # not spheres, whose rotations' gradient is only rounding noise
    rest = torch.randn(count, 4, device=device), scales, torch.rand(count, device=device)
    leaves = [each.requires_grad_() for each in (means, *rest, torch.rand_like(means))]
    Ks = torch.tensor([[[2.0 * side, 0, side / 2], [0, 2 * side, side / 2], [0, 0, 1]]], device=device)
    views = torch.eye(4, device=device)[None]

    def step():
        image = splat.render(*leaves, views, Ks, side, side)[0]
        return image.detach(), *torch.autograd.grad(image.square().mean(), leaves)

    return step


def sparse_step(device, size=1):
    side = round(14 * math.sqrt(size))  # a wavy sheet
    x, y = torch.cartesian_prod(*[torch.arange(side, device=device)] * 2).T
    indices = F.pad(torch.stack([x, y, (4 + 3 * (x / 5).sin()).long()], 1), (1, 0))
    features = torch.randn(len(indices), 16, device=device, requires_grad=True)
    weight = torch.randn(16, 3, 3, 3, 16, device=device, requires_grad=True)

    def step():
        out = sparse.convolve(features, weight, sparse.submanifold(sparse.Sites(indices, (side, side, 8), 1), 3))
        return out.detach(), *torch.autograd.grad(out.square().mean(), (features, weight))

    return step


def attention_step(device, size=1):
    windows, dtype = attention.Sequences.from_lengths([40, 0, 33] * size), torch.half if device.type == "cuda" else None
    leaves = [torch.randn(windows.total, 2, 32, device=device, dtype=dtype, requires_grad=True) for _ in range(3)]

    def step():
        out = attention.attend_varlen(*leaves, windows)
        return out.detach(), *torch.autograd.grad(out.square().sum(), leaves)

    return step


def geometry_step(device, size=1):
    side, count = round(16 * math.sqrt(size)), 30 * size
    centres = torch.rand(count, 1, 3, device=device) * 2 + torch.tensor([-1, -1, 1], device=device)
    corners = (centres + torch.randn(count, 3, 3, device=device) * 3 / side).requires_grad_()
    colors, points = (torch.rand(n, 3, 3, device=device, requires_grad=True) for n in (count, 3))

    def step():
        ids, _, weights, distances = geometry.rasterize_fragments(
            corners, (side, side), faces_per_pixel=3, blur_radius=side**-2
        )
        alphas = geometry.alpha_blend(distances, ids, side**-2)
        image = geometry.interpolate_faces(colors, ids, weights).sum(-2) * alphas[..., None]
        loss = image.square().mean() + geometry.knn_points(colors.view(1, -1, 3), points.view(1, -1, 3), 2)[0].mean()
        return image.detach(), *torch.autograd.grad(loss, (corners, colors, points))

    return step


STEPS = {
    "mesh": mesh_step,
    "splat": splat_step,
    "sparse": sparse_step,
    "attention": attention_step,
    "geometry": geometry_step,
}
families = pytest.mark.parametrize("family", STEPS)


def assert_same(got, want):
    assert max(map(relative_error, got, want)) < 1e-4
