import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from any3d import mesh, surface
from any3d.surface.bake import _SAMPLES_IN_A_STRIP
from any3d.surface.twins.scene import cube, with_mixed_winding
from surface.meshes import ball, joined, on, plate


def square(device, height=0.0):
    """The unit square, with u along x and v along y."""
    vertices, faces = on(device, plate(2))
    return vertices + torch.tensor([0, 0, height], device=device), faces, vertices[:, :2]


def centres(size, device):
    return (torch.cartesian_prod(*[torch.arange(size, device=device)] * 2).flip(1).view(size, size, 2) + 0.5) / size


def read(texture, cut, weights, **options):
    uv = (cut.uvs[cut.faces] * weights[..., None]).sum(1)
    return mesh.texture(texture[None], uv[None, None], boundary_mode="clamp", **options)[0, 0]


def up(vertices):
    return F.pad(torch.zeros_like(vertices[:, :2]), (0, 1), value=1)


@pytest.mark.parametrize("kind", ["vertices", "texture", "voxels"])
def test_each_kind_of_source_reaches_the_right_texel(kind, device):
    source, cells = on(device, plate(5)), torch.cartesian_prod(*[torch.arange(-1, 9, device=device) + 1] * 3)
    paint = {
        "vertices": lambda: surface.vertex_paint(source.vertices[:, :2], source.faces),
        "texture": lambda: surface.texture_paint(centres(16, device), source.vertices[:, :2], source.faces),
        "voxels": lambda: surface.voxel_paint((cells[:, :2] - 0.5) / 8, cells, [-1 / 8] * 3, 1 / 8),
    }[kind]()
    baked = surface.bake(*square(device, 0.3), source, paint, 8)
    assert_close(baked.values, centres(8, device))
    assert baked.normal_map is None and baked.tangents is None


def test_strips_and_samples_change_nothing_of_a_linear_paint(fast_device, monkeypatch):
    monkeypatch.setitem(_SAMPLES_IN_A_STRIP, fast_device.type, 200)
    baked = surface.bake(*square(fast_device), on(fast_device, plate()), lambda s: s.points[:, :2], 7, samples=3)
    assert_close(baked.values, centres(7, fast_device))


def test_samples_average_what_is_finer_than_a_texel():
    def stripes(spots):
        return (spots.points[:, :1] * 16).floor() % 2

    assert (surface.bake(*square("cpu"), plate(), stripes, 8, samples=2).values == 0.5).all()


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_the_normal_map_has_x_along_u_and_y_along_v(is_mirrored, device):
    """A plane that falls towards +x and rises towards +y leans to the right and down the picture."""
    vertices, faces, uvs = square(device)
    source = on(device, plate(4))
    source.vertices[:, 2] = source.vertices[:, :2] @ torch.tensor([-0.2, 0.1], device=device)
    source, sign = source._replace(faces=with_mixed_winding(source.faces)), -1 if is_mirrored else 1
    uvs = torch.stack([1 - uvs[:, 0], uvs[:, 1]], 1) if is_mirrored else uvs
    baked = surface.bake(vertices, faces, uvs, source, lambda s: s.points, 4, normals=up(vertices))
    assert_close(baked.normal_map.cpu(), F.normalize(torch.tensor([0.2 * sign, -0.1, 1]), dim=0).expand(4, 4, 3))
    assert_close(baked.tangents.cpu(), torch.tensor([sign, 0.0, 0, sign]).expand(4, 4))


def test_a_viewer_gets_the_sources_normals_back(fast_device):
    source, light = on(fast_device, ball(40, 0.04)), on(fast_device, ball(6))
    cut = surface.unwrap(*light, 256)
    normals = surface.vertex_normals(*light)[cut.sources]
    baked = surface.bake(*cut[:3], source, lambda spots: spots.points, 256, normals=normals)
    weights = F.normalize(torch.rand(len(cut.faces), 3, device=fast_device), 1)
    points, n, t = ((rows[cut.faces] * weights[..., None]).sum(1) for rows in (cut.vertices, normals, baked.tangents))
    n, x = F.normalize(n), F.normalize(t[:, :3])
    axes = torch.stack([x, torch.linalg.cross(n, x) * t[:, 3:], n], 1)
    seen = F.normalize((read(baked.normal_map, cut, weights)[..., None] * axes).sum(1))
    hits = surface.closest_point(surface.build_bvh(*source), points)
    want = F.normalize((surface.vertex_normals(*source)[source.faces[hits.faces]] * hits.weights[..., None]).sum(1))
    assert (seen - want).norm(dim=1).mean() < 0.01 < 0.2 < (n - want).norm(dim=1).mean()


def test_no_background_shows_at_any_mip_level(fast_device):
    source = on(fast_device, ball(8, 0.08))
    cut, weights = surface.unwrap(*source, 128), torch.eye(3, device=fast_device)[0].expand(len(source.faces), 3)
    baked = surface.bake(*cut[:3], source, lambda spots: F.pad(spots.points, (0, 1), value=0.7), 128)
    assert_close(baked.values[..., 3], torch.full((128, 128), 0.7, device=fast_device))
    errors = (read(baked.values, cut, weights)[:, :3] - cut.vertices[cut.faces[:, 0]]).norm(dim=1)
    assert errors.max() < 0.014  # one texel, at corners, many of which lie on seams


def test_a_face_thinner_than_a_texel_gets_its_own_colour(fast_device):
    sliver = torch.tensor([[0, 0, 1], [1, 0, 1], [0.5, 1e-4, 1]]), torch.tensor([[0, 1, 2]])
    source = on(fast_device, joined(plate(2), sliver))
    cut = surface.unwrap(*source, 32)
    baked = surface.bake(*cut[:3], source, lambda spots: spots.points[:, 2:], 32)
    assert_close(
        read(baked.values, cut, torch.full((3, 3), 1 / 3, device=fast_device)).cpu(), torch.tensor([[0.0], [0], [1]])
    )


def test_where_there_is_no_voxel_the_surroundings_fill_in(fast_device):
    coords = torch.tensor([[0, 0, 0], [7, 7, 0]], device=fast_device)
    paint = surface.voxel_paint(torch.full((2, 1), 0.6, device=fast_device), coords, [0, 0, -0.05], 1 / 8)
    assert_close(
        surface.bake(*square(fast_device), on(fast_device, plate()), paint, 16).values.cpu(),
        torch.full((16, 16, 1), 0.6),
    )


def test_a_lift_finds_the_outer_side_of_a_thin_wall(fast_device):
    outer = plate(3)
    wall = on(fast_device, joined(outer, (outer.vertices - torch.tensor([0, 0, 0.01]), outer.faces.flip(1))))
    for lift, height in (0, -0.01), (0.05, 0):
        baked = surface.bake(*square(fast_device, -0.02), wall, lambda spots: spots.points[:, 2:], 4, lift=lift)
        assert_close(baked.values.cpu(), torch.full((4, 4, 1), float(height)))


def test_creases_stay_sharp_and_the_rest_smooth(fast_device):
    assert len(surface.split_creases(*on(fast_device, cube(2))).vertices) == 6 * 9
    assert len(surface.split_creases(*on(fast_device, cube(2)), 1.6).vertices) == len(cube(2).vertices)


def test_an_empty_mesh_gives_a_black_and_flat_texture():
    vertices, faces, uvs = square("cpu")
    baked = surface.bake(vertices, faces[:0], uvs, plate(), lambda spots: spots.points, 4, normals=up(vertices))
    assert not baked.values.any() and (baked.normal_map == torch.tensor([0, 0, 1])).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"uvs": torch.zeros(3, 2)}, r"uvs must .*\[4, 2\], a row for each vertex"),
        ({"normals": torch.zeros(4, 2)}, "normals must"),
        ({"size": 10**6}, "size must be from 1 to 16384"),
        ({"source": (torch.zeros(0, 3), torch.zeros(0, 3).int())}, "source must have a finite face"),
        ({"source": (torch.zeros(2, 3), plate().faces)}, "indices from 0 to 1"),
        ({"paint": lambda spots: spots.points[:1]}, "a row for each spot"),
        ({"paint": surface.vertex_paint(torch.zeros(1, 1), torch.zeros(2, 3).int())}, "a row for each face"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = dict(zip(("vertices", "faces", "uvs"), square("cpu"), strict=True))
    with pytest.raises(ValueError, match=message):
        surface.bake(**arguments | {"source": plate(), "paint": lambda spots: spots.points, "size": 4} | change)
