import math
import sys
from types import SimpleNamespace

import diso
import pytest
import torch
import torchmcubes
from torch.testing import assert_close

from any3d import surface
from any3d.dropin.pytorch3d_parts import _C
from any3d.surface import cube_cases
from any3d.surface.twins.scene import area_and_volume
from surface.test_isosurface import ball


@pytest.mark.parametrize("value", [-1.0, 0.0, 1.0])
def test_diso_gives_nothing_for_a_grid_on_one_side(value):
    for extract, corners in (diso.DiffMC(), 3), (diso.DiffDMC(), 4):
        vertices, faces = extract(torch.full((3, 3, 3), value))
        assert (vertices.shape, faces.shape, faces.dtype) == ((0, 3), (0, corners), torch.int32)


def test_disos_quads_are_those_that_it_cuts_and_float64_comes_back(fast_device):
    grid = ball(9, 10, 11).to(fast_device, torch.float64).requires_grad_()
    vertices, quads = diso.DiffDMC(torch.float64)(grid, return_quads=True)
    pairs = diso.DiffDMC(torch.float64)(grid)[1].view(-1, 6)
    assert [set(pair) for pair in pairs.tolist()] == [set(quad) for quad in quads.tolist()]
    vertices.square().sum().backward()
    assert vertices.dtype == grid.grad.dtype == torch.float64 and 0 < vertices.min() < vertices.max() < 1


def test_diso_keeps_the_unused_vertices_on_which_hunyuan_centres_its_mesh(fast_device):
    grid = ball(30, 30, 30, radius=0.4).roll(5, 0).to(fast_device)
    vertices, faces = diso.DiffDMC()(grid.where(grid.abs() < 0.2, math.nan), normalize=False)
    assert_close(vertices[faces], torch.Tensor.__getitem__(*diso.DiffDMC()(grid, normalize=False)))
    assert vertices.isfinite().all() and vertices.amin(0).max() <= 0 and vertices.amax(0).min() >= 29


@pytest.fixture
def pytorch3d_table(monkeypatch):
    """Our own cases, in the form in which pytorch3d's Python layer holds its table."""
    table = SimpleNamespace(
        INDEX=range(8),
        EDGE_TO_VERTICES=[cube_cases.edge_ends(edge) for edge in range(12)],
        FACE_TABLE=[[edge for face in cube_cases.triangles(case, True) for edge in face] for case in range(256)],
    )
    monkeypatch.setitem(sys.modules, "pytorch3d.ops.marching_cubes_data", table)


def test_pytorch3d_numbers_vertices_as_its_faces_first_need_them(pytorch3d_table):
    noise = torch.randn(5, 6, 7)
    vertices, faces, ids = _C.marching_cubes(noise, 0.1)
    assert list(dict.fromkeys(faces.flatten().tolist())) == ids.tolist() == list(range(len(vertices)))
    cells = vertices[faces].mean(1).floor() @ torch.tensor([1.0, 10, 100])
    assert (cells.diff() >= 0).all()
    on_the_kernel = torchmcubes.marching_cubes(noise, 0.1)[0]
    assert len(vertices) == len(on_the_kernel) and (vertices[:, None] - on_the_kernel).norm(dim=2).amin(0).max() < 1e-5


def test_pytorch3d_leaves_out_faces_that_have_two_corners_in_one_place(pytorch3d_table):
    block = torch.zeros(4, 4, 4)
    block[1:3, 1:3, 1:3] = 1
    vertices, faces, _ = _C.marching_cubes(block, 1.0)
    assert len(faces) == 12 and area_and_volume(vertices, faces).tolist() == pytest.approx([6, -1])


@pytest.mark.parametrize("shape", [(3, 3, 3), (1, 4, 4), (0, 2, 2)])
def test_pytorch3d_gets_nothing_from_a_volume_without_a_crossed_cell(shape, pytorch3d_table):
    assert [each.shape for each in _C.marching_cubes(torch.rand(shape), 2.0)] == [(0, 3), (0, 3), (0,)]


@pytest.mark.parametrize("extract", [torchmcubes.marching_cubes, _C.marching_cubes])
def test_x_is_the_last_axis_and_faces_look_at_the_higher_values(extract, fast_device, pytorch3d_table):
    vertices, faces = extract(ball(11, 21, 41).to(fast_device), 0.0)[:2]
    assert_close(vertices.mean(0).cpu(), torch.tensor([20.0, 10, 5]), atol=0.1, rtol=0)
    assert area_and_volume(vertices, faces)[1] > 0


def test_grid_interp_holds_the_border_outside_the_grid(fast_device):
    volume = torch.arange(24.0, device=fast_device).view(1, 4, 3, 2)
    points = torch.tensor([[0.5, 1, 2.5], [9, 9, 9], [-5, 0, 3]], device=fast_device)
    assert_close(torchmcubes.grid_interp(volume, points).cpu(), torch.tensor([[17.5], [23], [18]]))


@pytest.mark.parametrize(
    ("has_nans", "extract", "counts", "measures"),
    [
        (False, diso.DiffDMC, (3456, 7104), (2042.64, 1098.35)),
        (True, diso.DiffDMC, (3540, 5696), (1615.19, 983.32)),
        (False, diso.DiffMC, (3552, 7400), None),
    ],
)
def test_noise_is_connected_as_the_original_connects_it(has_nans, extract, counts, measures, fast_device):
    """The figures are those of diso 0.1.4 on an H100. The recordings have no side that could be connected two ways."""
    noise = torch.randn(12, 13, 14)
    noise = noise.where(torch.rand_like(noise) > 0.1, math.nan) if has_nans else noise
    vertices, faces = extract()(noise.to(fast_device), normalize=False)
    assert (len(vertices), len(faces)) == counts
    assert measures is None or area_and_volume(vertices, faces).tolist() == pytest.approx(measures, abs=0.02)


def test_torchmcubes_keeps_the_corners_below_apart_and_diso_those_above():
    cell = torch.ones(2, 2, 2)
    cell[0, 0, 0] = cell[0, 1, 1] = -1
    assert len(torchmcubes.marching_cubes(cell, 0.0)[1]) == 2 and len(surface.marching_cubes(cell).faces) == 4
