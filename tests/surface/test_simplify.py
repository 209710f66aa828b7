import math

import pytest
import torch
from torch.testing import assert_close

from any3d import surface
from any3d.surface.twins.scene import area_and_volume, cube, torus
from surface.meshes import KINDS, ball, disagreeing_edges, edge_counts, euler_number, is_manifold, on, plate


def largest_gap(first, second):
    return max(
        surface.closest_point(surface.build_bvh(*a), b.vertices[b.faces].mean(1)).distances.max().item()
        for a, b in ((first, second), (second, first))
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_no_target_makes_a_surface_dirtier(kind, seed, fast_device):
    torch.manual_seed(seed)
    mesh = on(fast_device, KINDS[kind]())
    for target in len(mesh.faces) // 2, len(mesh.faces) // 8, 1:
        small = surface.simplify(*mesh, target)
        assert 0 < len(small.faces) <= len(mesh.faces) and small.vertices.isfinite().all()
        assert len(small.faces.unique()) == len(small.vertices)
        assert edge_counts(small.faces)[1] <= edge_counts(mesh.faces)[1]
        if is_manifold(*mesh):
            assert is_manifold(*small) and edge_counts(small.faces)[0] <= edge_counts(mesh.faces)[0]
            assert len(small.faces) <= max(target, 30)
            assert disagreeing_edges(mesh.faces) or not disagreeing_edges(small.faces)


def test_a_torus_keeps_its_hole_and_a_ball_stays_a_solid(device):
    assert euler_number(*surface.simplify(*on(device, torus()), 1)) == 0
    assert len(surface.simplify(*on(device, ball(3)), 1).faces) == 4


def test_flat_sides_corners_and_borders_stay_where_they_are(fast_device):
    for mesh, area in (cube(30), 6), (plate(60), 1):
        mesh = on(fast_device, mesh)
        small = surface.simplify(*mesh, 300)
        assert 295 <= len(small.faces) <= 300 and largest_gap(mesh, small) < 2e-3
        assert area_and_volume(*small)[0] == pytest.approx(area, rel=3e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-15, 0), (1e15, 0), (1, 300)])
def test_the_error_on_a_ball_is_under_twice_that_of_an_even_mesh_at_any_size_and_place(scale, shift, fast_device):
    """The gap between a ball and the even mesh of 2,000 faces that is inscribed in it is 0.001."""
    vertices, faces = on(fast_device, ball(60))
    small = surface.simplify((vertices + shift) * scale, faces, 2000)
    assert largest_gap(surface.Surface(vertices, faces), small._replace(vertices=small.vertices / scale - shift)) < 2e-3


def test_crowded_edges_of_a_voxelized_surface_are_mended(fast_device):
    vertices, faces = on(fast_device, ball(30, 0.1))
    mesh = surface.dual_grid_to_mesh(*surface.mesh_to_dual_grid(vertices + 0.5, faces, 64, 1 / 64))
    small = surface.simplify(*mesh, 3000)
    assert edge_counts(mesh.faces)[1] > 10 and edge_counts(small.faces) == (0, 0)


def test_the_result_repeats_and_a_small_surface_is_left_alone(device):
    mesh = on(device, KINDS["dirty"]())
    assert_close(surface.simplify(*mesh, 60), surface.simplify(*mesh, 60), rtol=0, atol=0)
    assert_close(surface.simplify(*mesh, len(mesh.faces)), mesh, rtol=0, atol=0)


def test_a_vertex_that_is_not_finite_stays_and_spreads_to_no_other(fast_device):
    vertices, faces = ball(12)
    vertices[100], vertices[400, 1] = math.nan, math.inf
    small = surface.simplify(*on(fast_device, (vertices, faces)), 300)
    assert len(small.faces) <= 300 and (~small.vertices.isfinite().all(1)).sum() == 2 and is_manifold(*small)
