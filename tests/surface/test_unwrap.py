import math

import pytest
import torch

from any3d import surface
from any3d.surface.twins.atlas import areas, least_gap, overlaps, stretches
from any3d.surface.twins.scene import cube, torus
from surface.meshes import KINDS, ball, fan, joined, on, plate, ramp


def checked(mesh, size=128, padding=2.0, **options):
    """Unwraps, and holds the result to all that is promised of it."""
    cut = surface.unwrap(*mesh, size, padding=padding, **options)
    assert torch.equal(cut.sources[cut.faces], mesh.faces.int()) and ((cut.uvs >= 0) & (cut.uvs <= 1)).all()
    flat, triangles = cut.uvs[cut.faces].cpu().double(), cut.vertices[cut.faces].cpu().double()
    assert (areas(flat) > 0).all() and overlaps(flat) == 0
    assert least_gap(flat * size, cut.charts.cpu(), padding) >= 0.999 * padding
    is_thick = 2 * areas(flat) > 1e-4 * (flat - flat.roll(1, 1)).norm(dim=2).amax(1)
    is_thick &= bool(triangles.any())
    assert (stretches(triangles.nan_to_num(0, 0, 0), flat)[is_thick].log().abs() < math.log(1.8)).all()
    assert cut.charts.unique().tolist() == [*range(int(cut.charts.max()) + 1)]
    return cut


def used(cut):
    return areas(cut.uvs[cut.faces]).sum().item()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_no_face_is_turned_over_and_none_overlap(kind, seed, fast_device):
    torch.manual_seed(seed)
    vertices, faces = KINDS[kind]()
    turned = (vertices + 1e-3 * (seed % 2) * torch.randn_like(vertices)) @ torch.linalg.qr(torch.randn(3, 3))[0]
    checked(on(fast_device, (turned, faces)), 200, padding=1.0 + seed / 2)


@pytest.mark.parametrize("kind", ["dirty", "slivers"])
def test_at_both_wave_widths(kind, device):
    checked(on(device, KINDS[kind]()), 48, padding=1.0)


def test_a_smooth_surface_gets_few_seams_and_most_of_the_atlas(fast_device):
    mesh = on(fast_device, ball(24, 0.03))
    cut = surface.unwrap(*mesh, 512)
    assert used(cut) > 0.55 and len(cut.vertices) < 1.3 * len(mesh.vertices)


def test_the_result_repeats(fast_device):
    mesh = on(fast_device, KINDS["self-intersecting"]())
    assert all(map(torch.equal, surface.unwrap(*mesh, 256), surface.unwrap(*mesh, 256)))


def test_a_flat_spiral_is_parted_into_layers(fast_device):
    """Tightly wound, it would fit one chart but for its overlaps."""
    vertices, faces = ramp()
    beside = plate(2).vertices * 30 + 5, plate(2).faces
    cut = checked(on(fast_device, joined((vertices * torch.tensor([1, 1, 0.01]), faces), beside)), 512)
    assert 3 <= len(cut.charts[: len(faces)].unique()) < 40


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_does_not_matter(scale):
    vertices, faces = torus()
    assert used(checked(surface.Surface(vertices * scale, faces))) > 0.4


def test_thousands_of_parts_share_the_atlas(fast_device):
    leaves = torch.rand(3000, 1, 3) + 0.02 * torch.randn(3000, 3, 3)
    cut = checked(on(fast_device, (leaves.view(-1, 3), torch.arange(9000).view(-1, 3))), 700)
    assert cut.charts.max() == 2999 and used(cut) > 0.3


def test_a_vertex_may_have_thousands_of_faces(fast_device):
    cut = checked(on(fast_device, fan(2000)))
    assert cut.charts.max() < 20 and used(cut) > 0.5


def test_too_many_charts_get_less_padding_and_a_warning():
    mesh = joined(*[cube(1)] * 40)
    with pytest.warns(UserWarning, match="too many for a texture of 16, so they are only 0.5 texels apart"):
        cut = surface.unwrap(*mesh, 16)
    assert overlaps(cut.uvs[cut.faces].double()) == 0


def test_faces_that_are_not_finite_or_have_no_area_get_a_speck_each(fast_device):
    vertices, faces = torus()
    vertices[3], vertices[40] = math.nan, math.inf
    checked(on(fast_device, (vertices, torch.cat([faces, torch.tensor([[7, 7, 7], [8, 9, 8]]).int()]))))
    checked(on(fast_device, (torch.zeros(3, 3), torch.tensor([[0, 1, 2]]))))


def test_an_empty_mesh_and_bad_arguments(fast_device):
    vertices, faces = on(fast_device, torus())
    assert [len(part) for part in surface.unwrap(vertices, faces[:0])] == [0] * 5
    for message, options in [("size", {"size": 0}), ("padding", {"padding": -1}), ("max_angle", {"max_angle": 2})]:
        with pytest.raises(ValueError, match=f"unwrap: {message} must be from"):
            surface.unwrap(vertices, faces, **options)
    with pytest.raises(ValueError, match="indices from 0 to 83"):
        surface.unwrap(vertices, faces + 1)
