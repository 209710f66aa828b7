import math

import pytest
import torch
from torch.testing import assert_close

from any3d import surface
from any3d.surface.twins import grids
from any3d.surface.twins.scene import area_and_volume, cube, torus
from surface.meshes import KINDS, ball, disagreeing_edges, edge_counts, joined, on, plate


@pytest.mark.parametrize("resolution", [9, 13, 16])
@pytest.mark.parametrize("band", [0.6, 2.5])
def test_the_sparse_search_finds_the_shell_of_the_dense_grid(resolution, band, fast_device):
    """The grid cuts the thicker shell."""
    tree, centre = surface.build_bvh(*on(fast_device, torus(6, 4))), torch.tensor([0.02, -0.01, 0.05])
    got = surface.remesh(tree, resolution, band=band, centre=centre, size=1.1)
    want = grids.remesh(tree.corners.cpu().double(), centre.double(), 1.1, resolution, band)
    assert len(got.faces) == len(want[1])
    assert_close(grids.unordered(got.vertices.cpu().double(), got.faces), grids.unordered(*want), rtol=1e-4, atol=1e-5)


def test_a_fine_shell_round_a_ball_is_two_balls(fast_device):
    tree, gap = surface.build_bvh(*on(fast_device, ball(60))), 1 / 150
    shell = surface.remesh(tree, 150, size=1.0)
    assert edge_counts(shell.faces) == (0, 0) and not disagreeing_edges(shell.faces)
    assert ((shell.vertices.norm(dim=1) - 0.4).abs() - gap).abs().max() < 0.03 * gap
    assert area_and_volume(*shell)[1] == pytest.approx(
        4 / 3 * math.pi * ((0.4 + gap) ** 3 - (0.4 - gap) ** 3), rel=2e-3
    )
    assert (surface.remesh(tree, 50, project=1).vertices.norm(dim=1) - 0.4).abs().max() < 2e-4


@pytest.mark.parametrize("kind", KINDS)
def test_any_surface_gets_a_closed_shell_that_faces_outward(kind, fast_device):
    shell = surface.remesh(surface.build_bvh(*on(fast_device, KINDS[kind]())), 24)
    assert not edge_counts(shell.faces)[0] and area_and_volume(*shell)[1] > 0


def test_a_cube_comes_back_from_its_dual_grid_with_sharp_corners(device):
    vertices, faces = on(device, cube(1))
    grid = surface.mesh_to_dual_grid(5.3 * vertices + 1.4, faces, 8, regularization=0)
    keys = (grid.coords.cpu() * torch.tensor([64, 8, 1])).sum(1)
    assert len(keys) == 6**3 - 4**3 and (keys.diff() > 0).all()
    back = surface.dual_grid_to_mesh(*grid)
    back = back._replace(faces=surface.unify_winding(back.faces))
    assert edge_counts(back.faces) == (0, 0)
    assert_close(area_and_volume(*back).abs(), torch.tensor([6 * 5.3**2, 5.3**3]).double(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("cuts", [1, 4])
def test_a_mesh_whose_edges_lie_on_the_grids_lines_leaves_no_gap(cuts, device):
    vertices, faces = on(device, cube(cuts))
    assert edge_counts(surface.dual_grid_to_mesh(*surface.mesh_to_dual_grid(4 * vertices + 2, faces, 8)).faces) == (
        0,
        0,
    )


def test_what_lies_outside_the_grid_or_is_not_finite_is_left_out(device):
    vertices, faces = joined(plate(2), plate(2), plate(2))
    vertices = vertices * 2e9 - torch.tensor([1e9, 1e9, 0])
    vertices[4:8, 2], vertices[8:, 2] = -0.5, math.nan
    grid = surface.mesh_to_dual_grid(*on(device, (vertices, faces)), (4, 5, 6))
    assert len(grid.coords) == 4 * 5 and grid.crossed.sum(0).tolist() == [0, 0, 3 * 4]
    assert not grid.coords[:, 2].any() and grid.offsets[:, 2].abs().max() < 1e-6


def test_vertices_keep_their_precision_far_from_the_origin(fast_device):
    """Quadrics about the origin would lose a tenth of a voxel at this distance."""
    vertices, faces = on(fast_device, ball(6, 0.05))
    vertices = (vertices * 16 * 256).round() / 256 + 10.001953125
    near, far = (surface.mesh_to_dual_grid(vertices + shift, faces, 4096) for shift in (0, 4000))
    assert torch.equal(near.coords + 4000, far.coords)
    assert_close(far.offsets, near.offsets, rtol=0, atol=1e-4)
