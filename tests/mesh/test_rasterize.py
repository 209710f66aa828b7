import contextlib
import itertools

import numpy as np
import pytest
import torch

import scenes
from any3d import mesh
from any3d.mesh import shapes, twins
from any3d.mesh.regions import plan_regions
from any3d.op import OPS


def ids_of(pos, tri, resolution, **options):
    return mesh.rasterize(pos, tri, resolution, **options)[0][..., 3].long()


def times_covered(pos, tri, resolution):
    """Draws each triangle into an image of its own."""
    ranges = torch.stack([torch.arange(len(tri)), torch.ones(len(tri), dtype=torch.int64)], 1)
    return (ids_of(pos[0], tri, resolution, ranges=ranges) > 0).sum(0)


BY_TRIANGLES = {"regions.MOST_TRIANGLES": -1}
BY_REGIONS = {"regions._VISITS_ON_ANY_DEVICE": 2**30, "regions._FEW_TRIANGLES": 2**30}


@contextlib.contextmanager
def planning(limits):
    """Changes some of the planners' limits, and keeps their plans apart from all others."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in limits.items():
            patch.setattr(f"any3d.mesh.{name}", value)
        OPS["rasterize"].cache_clear()
        try:
            yield
        finally:
            OPS["rasterize"].cache_clear()


def drawn_with(limits, function, *arguments):
    with planning(limits):
        return function(*arguments)


@pytest.fixture(params=[BY_TRIANGLES, BY_REGIONS], ids=["by_triangles", "by_regions"])
def either_way(request):
    with planning(request.param):
        yield


SCENES = {
    "closed": lambda device: scenes.torus(device),
    "intersecting": lambda device: scenes.soup(device),
    "off_screen": lambda device: scenes.torus(device, distance=1.3),
    "behind_the_eye": lambda device: scenes.torus(device, distance=0.6, near=0.05),
    "near_and_far": lambda device: scenes.torus(device, near=2.2, far=2.9),
}


@pytest.mark.parametrize("scene", SCENES)
def test_visibility_agrees_with_ray_casting(scene, device):
    pos, tri = SCENES[scene](device)
    got, want = ids_of(pos, tri, (90, 125)).cpu(), twins.visible_ids(pos.cpu().double(), tri.cpu(), (90, 125))
    assert (want > 0).float().mean() > 0.05
    assert (got == want).float().mean() > 0.99
    # Rounding the vertices can change a pixel only where an edge passes, so some neighbour has another id.
    image = want[:, None].float()
    interior = torch.max_pool2d(image, 3, 1, 1) == -torch.max_pool2d(-image, 3, 1, 1)
    assert (got == want)[interior[:, 0]].float().mean() > 0.9995


@pytest.mark.parametrize("grad_db", [True, False])
@pytest.mark.parametrize("scene", SCENES)
def test_outputs_and_gradients_match_the_twin(scene, grad_db, device):
    pos, tri = SCENES[scene](device)
    ids = ids_of(pos, tri, (37, 51)).cpu()

    def without_id(rast, rast_db):
        return rast[..., :3], rast_db

    scenes.assert_matches_twin(
        lambda pos: without_id(*mesh.rasterize(pos, tri, (37, 51), grad_db=grad_db)),
        lambda pos: without_id(*twins.rasterize(pos, tri.cpu(), ids, grad_db)),
        [pos],
    )


@pytest.mark.parametrize("where", ["host", "device"])
def test_range_mode_draws_each_range_with_global_ids(where, device, either_way):
    pos, tri = scenes.torus(device, views=1)
    ranges = torch.tensor([[0, 224], [50, 31], [224, 0], [190, 2**31 - 1], [999, 5]])
    rast, _ = mesh.rasterize(pos[0], tri, (32, 32), ranges.to(device) if where == "device" else ranges)
    for image, (first, count) in zip(rast, ranges.tolist(), strict=True):
        alone = mesh.rasterize(pos, tri[first : first + count], (32, 32))[0][0]
        alone[..., 3] += first * (alone[..., 3] > 0)
        assert torch.equal(image, alone)
    scenes.assert_matches_twin(
        lambda pos: mesh.rasterize(pos, tri, (32, 32), ranges),
        lambda pos: twins.rasterize(pos, tri.cpu(), rast[..., 3].cpu()),
        [pos[0]],
    )


def test_ranges_on_the_gpu_skip_what_lies_outside_the_triangles(gpu, either_way):
    pos, tri = scenes.torus(gpu, views=1)
    bad = torch.tensor([[200, 2**31 - 1], [-(2**31), 5], [2**31 - 1, 2**31 - 1], [3, -4]], device=gpu)
    good = torch.tensor([[200, 24], [0, 0], [0, 0], [0, 0]])
    assert torch.equal(ids_of(pos[0], tri, (32, 32), ranges=bad), ids_of(pos[0], tri, (32, 32), ranges=good))


@pytest.mark.parametrize("resolution", [(1, 1), (300, 419), (540, 960), (1, 70_001), (70_001, 1), (4099, 4100)])
def test_a_full_screen_quad_covers_every_pixel(resolution, fast_device):
    assert ids_of(*scenes.quad(fast_device), resolution).min() > 0


def test_the_largest_extent_is_drawn_to_its_last_pixel(fast_device):
    ids = ids_of(*scenes.quad(fast_device), (1, 2**24))[0, 0]
    assert (ids[: 2**23] == 2).all() and (ids[2**23 :] == 1).all()


@pytest.mark.parametrize("offset", [0.0, 2.0**-14, -(2.0**-14), 1 / 32])
def test_a_shared_edge_covers_each_pixel_once_in_every_winding(offset, device, either_way):
    low, high = (2.5 + offset) / 16 - 1, (28.5 + offset) / 16 - 1
    pos = scenes.flat([(low, low), (high, low), (high, high), (low, high)], device)
    for first, second in itertools.product([(0, 1, 2), (2, 1, 0), (1, 2, 0)], [(0, 2, 3), (3, 2, 0)]):
        count = times_covered(pos, torch.tensor([first, second], device=device), (32, 32))
        assert (count[3:28, 3:28] == 1).all() and count.max() == 1


@pytest.mark.parametrize("size", [1.5, 30.0, 1e4, 1e9, 1e20, 1e37])
def test_a_fan_of_any_size_is_watertight_and_finite(size, device, either_way):
    angle = torch.arange(9) * (2 * torch.pi / 9) + 0.1
    rim = torch.stack([angle.cos(), angle.sin()], 1) * size * (1.1 + torch.rand(9, 1))
    pos = scenes.flat([(0.13, -0.21), *rim.tolist()], device).requires_grad_()
    tri = torch.tensor([[0, 1 + i, 1 + (i + 1) % 9] for i in range(9)], device=device)
    assert (times_covered(pos, tri, (45, 61)) == 1).all()
    rast, rast_db = mesh.rasterize(pos, tri, (45, 61))
    (rast.sum() + rast_db.sum()).backward()
    assert rast.isfinite().all() and rast_db.isfinite().all() and pos.grad.isfinite().all()


@pytest.mark.parametrize("size", [3.0, 1e6, 1e30])
def test_a_huge_quad_with_no_vertex_on_screen_is_watertight(size, device, either_way):
    assert (times_covered(*scenes.quad(device, size), (33, 47)) == 1).all()


def test_a_closed_mesh_seen_from_inside_leaves_no_gap(fast_device, either_way):
    vertices, tri = shapes.torus(40, 24)
    views = shapes.look_at_origin(torch.arange(16) * 0.41, 0.3, 0.0)
    pos = shapes.transform(vertices - torch.tensor([0.7, 0, 0]), shapes.perspective(0.3, 1, 1e-3, 9) @ views)
    assert ids_of(pos.to(fast_device), tri.to(fast_device), (401, 517)).min() > 0


def test_every_face_of_a_sphere_is_seen_from_one_of_100_views(device):
    vertices, tri = scenes.sphere(2)
    views = torch.cat([shapes.look_at_origin(torch.arange(20) * 0.31, tilt, 3.0) for tilt in (-1.2, -0.6, 0, 0.6, 1.2)])
    pos = shapes.transform(vertices, shapes.perspective(2.6, 1, 0.1, 9) @ views)
    ids = ids_of(pos.to(device), tri.to(device), (20, 20))
    assert ids.unique().tolist() == list(range(len(tri) + 1))


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_scale_of_clip_space_does_not_matter(scale, device, either_way):
    pos, tri = scenes.torus(device)
    scaled = pos * 2.0 ** round(np.log2(scale))
    for got, want in zip(mesh.rasterize(scaled, tri, (30, 30)), mesh.rasterize(pos, tri, (30, 30)), strict=True):
        torch.testing.assert_close(got, want)


def test_a_later_copy_of_a_triangle_wins_in_any_vertex_order(device, either_way):
    pos, tri = scenes.soup(device)
    single = ids_of(pos, tri, (48, 48))
    for order in ([0, 1, 2], [1, 2, 0], [2, 1, 0]):
        assert torch.equal(ids_of(pos, torch.cat([tri, tri[:, order]]), (48, 48)), single + len(tri) * (single > 0))


def test_bad_triangles_change_nothing_and_get_no_gradient(device, either_way):
    pos, tri = scenes.torus(device, views=1)
    count, nan, inf = pos.shape[1], float("nan"), float("inf")
    bad = [[nan, 0, 0, 1], [0, inf, 0, 1], [0, 0, nan, 1], [0, 0, 0, inf], [0, 0, -inf, 1], [0, 0, 0, 0]]
    extra = [[0, 60, count + i] for i in range(len(bad))] + [
        [3, 3, 70],
        [0, 60, -1],
        [0, 60, 10**6],
        [0, 60, 2**32 + 90],
    ]
    spoiled = torch.cat([pos, pos.new_tensor([bad])], 1).requires_grad_()
    got = mesh.rasterize(spoiled, torch.cat([tri.long(), torch.tensor(extra, device=device)]), (40, 40))
    assert all(map(torch.equal, got, mesh.rasterize(pos, tri, (40, 40))))
    (got[0].sum() + got[1].sum()).backward()
    assert spoiled.grad.isfinite().all() and not spoiled.grad[:, count:].any()


def test_a_triangle_that_only_rounding_gives_area_has_finite_outputs(device, either_way):
    steps = torch.arange(60.0)[:, None, None] / 2048
    xy = torch.tensor([[-0.8125, -0.40625], [-0.09375, -0.046875], [0.5, 0.25]]) + steps * torch.tensor([1, 3])
    pos = scenes.flat(xy.view(-1, 2).tolist(), device).requires_grad_()
    rast, rast_db = mesh.rasterize(pos, torch.arange(180, device=device).view(-1, 3), (61, 67))
    (rast.sum() + rast_db.sum()).backward()
    assert rast[..., 3].any()
    assert rast.isfinite().all() and rast_db.isfinite().all() and pos.grad.isfinite().all()


def test_work_split_into_passes_gives_the_same_image(device):
    scene = *scenes.torus(device, views=3, distance=1.3), (100, 100)
    in_passes = drawn_with(BY_TRIANGLES | {"visibility._MAX_ITEMS_PER_PASS": 100}, ids_of, *scene)
    assert torch.equal(in_passes, ids_of(*scene))


def hostile_scene(device):
    pos, tri = scenes.soup(device, count=300, size=2.0)
    return torch.where(torch.rand_like(pos) < 0.2, scenes.hostile(*pos.shape, device=device), pos), tri - 3


def two_layers(*scene):
    with mesh.DepthPeeler(*scene) as peeler:
        return *mesh.rasterize(*scene), *peeler.rasterize_next_layer(), *peeler.rasterize_next_layer()


@pytest.mark.parametrize("scene", [*SCENES, "hostile", "ranges", "crowded"])
def test_drawing_by_regions_and_by_triangles_give_the_same_layers(scene, device):
    resolution, ranges = (70, 45), None
    if scene == "ranges":
        (pos,), tri = scenes.torus(device, views=1)
        ranges = torch.tensor([[0, 224], [50, 31], [224, 0], [190, 2**31 - 1], [999, 5]])
    elif scene == "crowded":  # as many triangles and vertices as a region has room for
        (pos, tri), resolution = scenes.soup(device, count=8192, size=0.1), (33, 20)
        pos, tri = pos[:, :16384], tri % 16384
    else:
        pos, tri = (SCENES | {"hostile": hostile_scene})[scene](device)
    got, want = (drawn_with(way, two_layers, pos, tri, resolution, ranges) for way in (BY_REGIONS, BY_TRIANGLES))
    assert want[4][..., 3].any()
    assert all(map(torch.equal, got, want))


@pytest.mark.parametrize("past", ["items_per_image", "vertices", "width", "height"])
def test_regions_take_no_more_than_their_kernel_has_room_for(past):
    most = {"items_per_image": 8192, "vertices": 16384, "width": 2000, "height": 2000, "triangles": 9000}
    with planning(BY_REGIONS):
        assert plan_regions(torch.device("cpu"), 1, **most) is not None
        assert plan_regions(torch.device("cpu"), 1, **most | {past: most[past] + 1}) is None


@pytest.mark.parametrize("resolution", [(2000, 2000), (1, 2000), (2001, 40)])
def test_regions_draw_the_longest_edges_exactly(resolution, gpu):
    scene = *scenes.soup(gpu, size=3.0), resolution
    assert torch.equal(drawn_with(BY_REGIONS, ids_of, *scene), drawn_with(BY_TRIANGLES, ids_of, *scene))


def test_thousands_of_large_triangles_equal_the_depth_merge_of_their_chunks(fast_device):
    pos, tri = scenes.soup(fast_device, count=6000)
    whole = mesh.rasterize(pos, tri, (256, 256))[0]
    chunks = mesh.rasterize(pos[0], tri, (256, 256), torch.tensor([[i, 1500] for i in range(0, 6000, 1500)]))[0]
    nearest = chunks[..., 2].masked_fill(chunks[..., 3] == 0, 2).argmin(0)
    merged = chunks[..., 3].gather(0, nearest[None])
    assert (whole[..., 3] == merged).float().mean() > 0.99  # the merge sees unrounded depths
    assert torch.equal(whole[..., 3] > 0, merged > 0)


def test_ids_above_2_to_the_24_survive_every_op(fast_device):
    pos = scenes.flat([(-0.7, -0.6), (0.8, -0.5), (0.1, 0.9)], fast_device)
    tri = torch.zeros(2**24 + 3, 3, dtype=torch.int32, device=fast_device)
    tri[2**24] = torch.arange(3)
    colors = torch.eye(3, device=fast_device)

    def render(tri):
        leaf = pos.clone().requires_grad_()
        rast, _ = mesh.rasterize(leaf, tri, (24, 24))
        image = mesh.antialias(mesh.interpolate(colors, rast, tri)[0], rast, leaf, tri)
        return rast[..., 3].max(), image, torch.autograd.grad(image.square().sum(), leaf)[0]

    (large_id, *large), (_, *small) = render(tri), render(tri[2**24][None])
    assert large_id.view(torch.int32) == 0x4A800000 + 2**24 + 1
    torch.testing.assert_close(large, small)


def test_peeling_yields_each_surface_once_from_front_to_back(device, either_way):
    quads = [scenes.quad(device, half, z) for half, z in [(0.5, 0.5), (3.0, -0.5), (0.25, 0.0), (0.25, 0.0)]]
    pos, tri = torch.cat([q[0] for q in quads], 1), torch.cat([q[1] + 4 * i for i, q in enumerate(quads)])
    with mesh.DepthPeeler(pos, tri, (32, 32)) as peeler:
        layers = torch.cat([peeler.rasterize_next_layer()[0] for _ in range(5)])
    quad_seen = ((layers[..., 3].long() - 1) // 2).tolist()
    assert [layer[16][16] for layer in quad_seen] == [1, 3, 0, -1, -1]
    assert [layer[9][9] for layer in quad_seen] == [1, 0, -1, -1, -1]
    assert torch.equal(layers[:1], mesh.rasterize(pos, tri, (32, 32))[0])


def test_peeled_layers_have_gradients_and_survive_edits_to_the_layer_before(device):
    pos, tri = scenes.torus(device)

    def second_layer(pos):
        with mesh.DepthPeeler(pos, tri, (32, 32)) as peeler:
            peeler.rasterize_next_layer()[0].detach().zero_()
            return peeler.rasterize_next_layer()

    ids = second_layer(pos)[0][..., 3].cpu()
    assert torch.equal(ids > 0, ids_of(pos, tri, (32, 32)).cpu() > 0)  # a closed surface is left as often as entered
    scenes.assert_matches_twin(second_layer, lambda pos: twins.rasterize(pos, tri.cpu(), ids), [pos])


@pytest.mark.parametrize("resolution", [[8, 12], np.array([8, 12]), torch.tensor([8, 12]), torch.Size([8, 12])])
def test_resolution_may_be_any_pair_of_integers(resolution):
    assert mesh.rasterize(*scenes.quad("cpu"), resolution)[0].shape == (1, 8, 12, 4)


@pytest.mark.parametrize("size", [2000, 2001, 3000])
def test_the_largest_triangles_of_either_edge_arithmetic_tile_the_image(size, fast_device, either_way):
    pos = torch.tensor([[[-1.0, -1, 0, 1], [1, -1, 0, 1], [1, 1, 0, 1], [-1, 1, 0, 1]]], device=fast_device)
    ids = mesh.rasterize(pos, torch.tensor([[0, 1, 2], [0, 2, 3]], device=fast_device), (size, size))[0][0, ..., 3]
    ones = torch.ones_like(ids)
    assert torch.equal(ids.triu(1), ones.triu(1)) and torch.equal(ids.tril(-1), 2 * ones.tril(-1)) and ids.diag().all()
