import math

import pytest
import torch
from torch.testing import assert_close

from any3d import surface
from any3d.checking import worst_twin_error
from any3d.surface import cube_cases
from any3d.surface.twins import isosurface as twins
from any3d.surface.twins.scene import area_and_volume

BOTH = pytest.mark.parametrize("name", ["marching_cubes", "dual_marching_cubes"])


def ball(*shape, radius=0.7):
    return torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, n) for n in shape), indexing="ij")).norm(dim=0) - radius


def is_closed_manifold(vertices, faces):
    """Each edge is walked once in each direction, every vertex is used, and its faces form one fan."""
    walked = torch.stack([faces, faces.roll(-1, 1)], 2).view(-1, 2).cpu()
    once = walked.unique(dim=0)
    is_closed = len(once) == len(walked) and torch.equal(once, walked.flip(1).unique(dim=0))
    return is_closed and len(surface.split_non_manifold(vertices, faces).vertices) == len(vertices) == len(
        faces.unique()
    )


def test_every_case_has_a_loop_through_each_crossed_edge_and_fits_the_table():
    for case in range(256):
        crossed = [e for e in range(12) if len({case >> end & 1 for end in cube_cases.edge_ends(e)}) == 2]
        loops, triangles = cube_cases.patches(case), cube_cases.triangles(case)
        assert sorted(edge for loop in loops for edge in loop) == crossed
        assert len(loops) <= 4 and len(triangles) == len(crossed) - 2 * len(loops) <= 5
    assert sum(len(cube_cases.triangles(case)) for case in range(256)) == 820  # as in the classic table
    assert sum(cube_cases.tunnel(case) is not None for case in range(256)) == 36  # Nielson's cases 16 and 19


@BOTH
@pytest.mark.parametrize("level", [-0.6, 0.0, 0.6])
def test_noise_gives_a_closed_manifold(name, level, fast_device):
    assert is_closed_manifold(*getattr(surface, name)(torch.randn(23, 19, 70, device=fast_device), level, closed=True))


@BOTH
def test_values_on_the_level_and_infinite_ones_leave_it_closed_and_finite(name, device):
    values = torch.tensor([-math.inf, -1, 0, 1, math.inf])[torch.randint(5, (5, 6, 7))].to(device).requires_grad_()
    vertices, faces = getattr(surface, name)(values, closed=True)
    vertices.sum().backward()
    assert is_closed_manifold(vertices.detach(), faces) and vertices.isfinite().all() and values.grad.isfinite().all()


@BOTH
def test_a_ball_has_its_area_and_faces_outward(name, fast_device):
    vertices, faces = getattr(surface, name)(ball(65, 129, 65).to(fast_device))
    want = torch.tensor([4 * math.pi * 0.7**2, 4 / 3 * math.pi * 0.7**3], dtype=torch.float64)
    assert_close(area_and_volume(vertices.cpu() / torch.tensor([32, 64, 32]), faces), want, rtol=3e-3, atol=0)


@BOTH
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("depth", [62, 63, 64, 65])
def test_it_agrees_with_its_twin_across_the_end_of_a_word(name, closed, depth, device):
    values = torch.full((3, 4, depth), 1.0)
    values[..., -5:] = torch.randn(3, 4, 5).where(torch.rand(3, 4, 5) > 0.1, math.nan)
    inputs = [values.to(device), 0.1 * torch.randn(3, 4, depth, 3).to(device)]
    is_dual = name != "marching_cubes"
    ours, twin = getattr(surface, name), getattr(twins, name)
    error = worst_twin_error(
        lambda values, offsets: tuple(ours(values, 0.1, offsets, closed=closed, **{"quads": True} if is_dual else {})),
        lambda values, offsets: twin(values, offsets, 0.1, closed, *[4] * is_dual),
        inputs,
    )
    assert error < 1e-4


@BOTH
def test_a_band_of_values_among_nans_gives_the_whole_grids_surface(name, fast_device):
    whole = ball(40, 41, 42).to(fast_device)
    band = whole.where(whole.abs() < 0.12, math.nan)
    assert_close(getattr(surface, name)(band, closed=True), getattr(surface, name)(whole), atol=1e-5, rtol=0)


@BOTH
@pytest.mark.parametrize(
    "values", [torch.ones(4, 4, 4), torch.ones(0, 3, 3), torch.randn(1, 5, 5), torch.full((3, 3, 3), math.nan)]
)
def test_no_cell_or_no_crossing_gives_an_empty_mesh_with_a_gradient(name, values, device):
    values = values.to(device, copy=True).requires_grad_()
    vertices, faces = getattr(surface, name)(values)
    vertices.sum().backward()
    assert vertices.shape == faces.shape == (0, 3) and not values.grad.any()


@BOTH
def test_bad_arguments_are_named(name):
    with pytest.raises(ValueError, match="level must be finite"):
        getattr(surface, name)(torch.ones(2, 2, 2), math.nan)
    with pytest.raises(ValueError, match=r"offsets must .*\[2, 2, 2, 3\]"):
        getattr(surface, name)(torch.ones(2, 2, 2), 0, torch.ones(2, 2, 2))
