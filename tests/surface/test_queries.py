import math

import pytest
import torch
from torch.testing import assert_close

from any3d import surface
from any3d.surface.twins import queries
from any3d.surface.twins.scene import cube, torus, with_mixed_winding
from surface.meshes import KINDS, ball, joined, on, plate


@pytest.mark.parametrize("kind", ["open", "dirty", "slivers", "soup", "many parts"])
def test_the_tree_finds_what_trying_every_face_finds(kind, device):
    vertices, faces = KINDS[kind]()
    tree, triangles = surface.build_bvh(*on(device, (vertices, faces))), vertices[faces].double()
    points, directions = 2 * torch.rand(100, 3) - 0.7, torch.randn(100, 3)
    distances, closest = queries.as_points(triangles, *surface.closest_point(tree, points.to(device)))
    assert_close(distances.cpu().double(), queries.closest_point(triangles, points.double())[0], rtol=0, atol=2e-6)
    assert_close((closest - points).norm(dim=1), distances.cpu().double(), rtol=0, atol=2e-6)
    assert_close(surface.snap(tree, points.to(device)).cpu().double(), closest, rtol=0, atol=2e-6)
    depths = surface.cast_rays(tree, points.to(device), directions.to(device)).distances.nan_to_num(posinf=0)
    has_area = surface.face_normals(vertices, faces).any(1)
    want = queries.cast_rays(triangles[has_area], points.double(), directions.double())[0]
    assert_close(depths.cpu().double(), want, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("count", range(11))
def test_a_tree_of_few_faces(count, device):
    vertices, faces = torus()
    points = torch.rand(2, 10, 3)
    hits = surface.closest_point(surface.build_bvh(*on(device, (vertices, faces[:count]))), points.to(device))
    assert hits.weights.shape == (2, 10, 3)
    want = (
        queries.closest_point(vertices[faces[:count]], points.view(-1, 3))[0] if count else torch.full((20,), math.inf)
    )
    assert_close(hits.distances.cpu().view(-1), want)


def test_what_is_not_finite_is_left_out(device):
    vertices, faces = joined(plate(2), plate(2))
    vertices[:4, 2] = torch.tensor([math.nan, 0, 0, math.inf])
    tree = surface.build_bvh(*on(device, (vertices, faces)))
    points = torch.tensor([[0.9, 0.1, 2], [math.nan, 0, 0], [0, math.inf, 0]], device=device)
    down = torch.tensor([[0.0, 0, -1]], device=device).expand(3, 3)
    for hits in (
        surface.closest_point(tree, points),
        surface.signed_distance(tree, points),
        surface.cast_rays(tree, points, down),
    ):
        assert hits.distances.tolist() == [2, math.inf, math.inf] and hits.faces.tolist() == [2, -1, -1]
        assert not hits.weights[1:].any()
    assert surface.cast_rays(tree, points[:1], 0 * down[:1]).faces.item() == -1
    assert [surface.closest_point(tree, points[:1], reach).faces.item() for reach in (1.9, 2.1)] == [-1, 2]


def test_no_ray_slips_through_an_edge_or_a_corner(fast_device):
    vertices, faces = on(fast_device, ball(20, 0.03))
    targets = torch.cat([vertices, (vertices[faces] + vertices[faces.roll(1, 1)]).view(-1, 3) / 2])
    for origin in torch.zeros_like(targets), 0.05 * torch.rand_like(targets):
        hits = surface.cast_rays(surface.build_bvh(vertices, faces), origin, targets - origin)
        assert_close(hits.distances, torch.ones_like(hits.distances), rtol=0, atol=1e-4)


def test_rays_along_the_axes_meet_the_lines_of_a_flat_grid(device):
    vertices, faces = on(device, cube(4))
    starts = torch.nn.functional.pad(torch.cartesian_prod(*[torch.arange(5) / 4] * 2), (0, 1), value=-1).to(device)
    up = torch.tensor([0.0, 0, 2], device=device).expand_as(starts)
    assert_close(
        surface.cast_rays(surface.build_bvh(vertices, faces), starts, up).distances.cpu(), torch.full((25,), 0.5)
    )


@pytest.mark.parametrize("sign", ["normals", "rays"])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_the_sign_is_right_beside_sharp_edges_and_corners(sign, scale, fast_device):
    """A needle, with faces of very different sizes at its tip. Unweighted normals would give the wrong side there."""
    angles = torch.tensor([0, 0.05, 0.1, 0.15, 0.2, 0.25, 2.1, 4.2])
    rim, n = torch.stack([0.1 * angles.cos(), 0.1 * angles.sin(), 0 * angles], 1), torch.arange(8)
    vertices = torch.cat([rim, torch.tensor([[0.0, 0, 1], [0, 0, -0.01]])]) * scale
    faces = torch.cat([torch.stack([n, n.roll(-1), 0 * n + 8], 1), torch.stack([n.roll(-1), n, 0 * n + 9], 1)])
    points = (torch.rand(3000, 3) * torch.tensor([0.3, 0.3, 1.3]) - torch.tensor([0.15, 0.15, 0.1])) * scale
    got = surface.signed_distance(surface.build_bvh(*on(fast_device, (vertices, faces))), points.to(fast_device), sign)
    want = queries.signed_distance(vertices[faces].double(), points.double())[0]
    assert_close(got.distances.cpu().double(), want, rtol=0, atol=1e-6 * scale)


def test_rays_ignore_the_winding_and_find_no_inside_in_an_open_surface(device):
    vertices, faces = ball(4)
    centre = torch.zeros(1, 3, device=device)
    meshes = (vertices, with_mixed_winding(faces)), (vertices, faces[: len(faces) // 2])
    closed, bowl = (surface.signed_distance(surface.build_bvh(*on(device, mesh)), centre, "rays") for mesh in meshes)
    assert closed.distances < 0 < bowl.distances


def test_sorted_queries_come_back_in_their_own_order_and_a_stray_face_slows_nothing(fast_device):
    """If the stray squeezed all other faces into one cell of the codes, each query would try most of them."""
    vertices, faces = joined(ball(150), (1e20 * torch.rand(3, 3), torch.tensor([[0, 1, 2]])))
    tree = surface.build_bvh(*on(fast_device, (vertices, faces[torch.randperm(len(faces))])))
    points = torch.nn.functional.normalize(torch.randn(100_000, 3), dim=1) * (0.39 + 0.02 * torch.rand(100_000, 1))
    got = surface.signed_distance(tree, points.to(fast_device)).distances.cpu()
    assert_close(got, points.norm(dim=1) - 0.4, rtol=0, atol=1e-4)
