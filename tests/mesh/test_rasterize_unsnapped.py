import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from any3d import mesh
from any3d.mesh.twins.scene import torus_scene
from any3d.surface.twins.scene import sheet

PIXELS = (1, 1, 0, 0)


def flat(points, depth=0.0):
    return F.pad(F.pad(torch.as_tensor(points).float(), (0, 1), value=depth), (0, 1), value=1)[None]


def test_by_default_it_sees_what_rasterize_sees(device):
    pos, tri = (each.to(device) for each in torus_scene())
    ids, weights = mesh.rasterize_unsnapped(pos, tri, (40, 56))
    rast = mesh.rasterize(pos, tri, (40, 56))[0]
    same = ids == rast[..., 3]
    assert same.float().mean() > 0.98 and ids.any()
    assert_close(weights[same][:, :2], rast[same][:, :2], atol=0.1, rtol=0)


def test_samples_on_all_three_edges_are_inside(device):
    pos, tri = flat([[1, 1], [7, 1], [1, 7]]).to(device), torch.tensor([[0, 2, 1]], device=device)
    ids, weights = mesh.rasterize_unsnapped(pos, tri, (9, 9), viewport=PIXELS)
    assert ids.sum() == 28 and weights[0, 4, 4].tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize("side", [40, 300])
def test_a_jittered_sheet_has_no_cracks(side, fast_device):
    points = torch.cartesian_prod(*[torch.linspace(-1.3, 1.3, 30)] * 2) + 0.01 * torch.randn(900, 2)
    ids, weights = mesh.rasterize_unsnapped(flat(points).to(fast_device), sheet(30, 30).to(fast_device), (side, side))
    assert ids.all() and weights.min() >= 0


@pytest.mark.parametrize(
    ("depths", "options", "seen"),
    [
        ((0.5, 0.5), {}, 1),
        ((0.5, 0.49), {}, 2),
        ((0.55, 0.52), {"depth_step": 0.1}, 1),
        ((-1.5, 7.0), {}, 2),
        ((-1.5, 7.0), {"near": -2}, 1),
        ((0.1, 0.3), {"min_depths": torch.full((1, 4, 4), 0.2)}, 2),
    ],
)
def test_which_of_two_layers_wins(depths, options, seen, device):
    pos = torch.cat([flat([[-9, -9], [9, -9], [0, 9]], depth) for depth in depths], 1).to(device)
    options = {name: value.to(device) if torch.is_tensor(value) else value for name, value in options.items()}
    assert (
        mesh.rasterize_unsnapped(pos, torch.arange(6, device=device).view(2, 3), (4, 4), **options)[0] == seen
    ).all()


def test_triangles_without_area_or_a_place_draw_nothing(device):
    pos = flat([[0.1, 0.1], [3.3, 3.3], [0, 3], [math.nan, 0], [3, 0]]).to(device)
    pos[0, 4, 3] = 0
    tri = torch.tensor([[0, 1, 1], [0, 2, 3], [0, 2, 4], [0, 2, 5], [0, 2, -1]], device=device)
    assert not any(each.any() for each in mesh.rasterize_unsnapped(pos, tri, (4, 4), viewport=PIXELS))


@pytest.mark.parametrize("options", [{"viewport": (1, 1)}, {"near": math.nan}, {"depth_step": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mesh.rasterize_unsnapped(torch.ones(1, 3, 4), torch.tensor([[0, 1, 2]]), (4, 4), **options)
