import pytest
import torch

import scenes
from any3d import mesh
from any3d.checking import relative_error
from any3d.mesh import shapes, twins
from any3d.mesh.twins.scene import torus_scene


def split_vertices(device):
    pos, tri = scenes.torus(device)
    return pos[:, tri.flatten().long()], torch.arange(tri.numel(), device=device).view(-1, 3)


def non_manifold(device):
    """Fins that stand on edges of a closed surface."""
    pos, tri = scenes.torus(device)
    edges = tri[::3, :2]
    tips = pos[:, edges[:, 0].long()] + torch.randn(len(pos), len(edges), 4, device=device) * 0.25
    fins = torch.cat([edges, pos.shape[1] + torch.arange(len(edges), device=device)[:, None]], 1)
    return torch.cat([pos, tips], 1), torch.cat([tri, fins])


SCENES = {
    "closed": scenes.torus,
    "intersecting": scenes.soup,
    "off_screen": lambda device: scenes.torus(device, distance=1.5),
    "split_vertices": split_vertices,
    "non_manifold": non_manifold,
}


def coverage(pos, tri, size=48):
    rast, _ = mesh.rasterize(pos, tri, (size, size))
    return mesh.antialias((rast[..., 3:] > 0).float(), rast, pos, tri)


@pytest.mark.parametrize(("channels", "boost"), [(1, 1.0), (3, 2.5), (8, 1.0)])
@pytest.mark.parametrize("scene", SCENES)
def test_matches_the_twin(scene, channels, boost, device):
    pos, tri = SCENES[scene](device)
    rast, _ = mesh.rasterize(pos, tri, (37, 45))
    color = torch.rand(*rast.shape[:3], channels, device=device)
    assert (mesh.antialias(color, rast, pos, tri) != color).any(-1).sum() > 50
    scenes.assert_matches_twin(
        lambda color, pos: mesh.antialias(color, rast, pos, tri, pos_gradient_boost=boost),
        lambda color, pos: twins.antialias(color, rast.cpu().double(), pos, tri.cpu(), boost),
        [color, pos],
    )


@pytest.mark.parametrize("blank_rows", [0, 2])
@pytest.mark.parametrize(("width", "edges"), [(1, 1), (31, 1), (11, 3), (21, 3), (13, 5)])
def test_1_31_33_63_and_65_blended_pairs_in_one_tile(width, edges, blank_rows, device):
    """Each triangle hides the one before from some row up, so each of its pixels there makes one pair."""
    height = blank_rows + edges + 1
    lows = [2 * (blank_rows + edge + 1.2) / height - 1 for edge in range(edges)]
    corners = [scenes.flat([(-9, y), (9, y), (0, 40)], device, -edge / 9) for edge, y in enumerate(lows)]
    pos, tri = torch.cat(corners, 1), torch.arange(3 * edges, device=device).view(-1, 3)
    rast, color = mesh.rasterize(pos, tri, (height, width))[0], torch.rand(1, height, width, 3, device=device)
    assert (mesh.antialias(color, rast, pos, tri) != color).any(-1).sum() == width * edges
    scenes.assert_matches_twin(
        lambda color, pos: mesh.antialias(color, rast, pos, tri),
        lambda color, pos: twins.antialias(color, rast.cpu().double(), pos, tri.cpu()),
        [color, pos],
    )


def test_a_sphere_with_split_vertices_looks_and_moves_nearly_like_the_welded_one(fast_device):
    vertices, tri = scenes.sphere(2)
    camera = shapes.perspective(2.4, 1, 0.1, 9) @ shapes.look_at_origin(torch.tensor([0.3]), 0.2, 3.0)

    def render(split):
        leaf = vertices.clone().requires_grad_()
        points, faces = (leaf[tri.flatten()], torch.arange(tri.numel()).view(-1, 3)) if split else (leaf, tri)
        image = coverage(shapes.transform(points, camera).to(fast_device), faces.to(fast_device), 512)
        return image.detach(), (torch.autograd.grad(image.sum(), leaf)[0] * vertices).sum()

    (welded, growth), (split, split_growth) = render(False), render(True)
    solid = welded[..., 0].round()
    outline = torch.max_pool2d(solid, 3, 1, 1) != -torch.max_pool2d(-solid, 3, 1, 1)
    assert torch.equal(split[~outline], welded[~outline]) and relative_error(split.sum(), welded.sum()) < 1e-3
    # The area goes with r^2 / (3^2 - r^2). A welded pixel whose triangle is not the last one blends nothing.
    assert split_growth / 2 < growth <= split_growth
    assert split_growth.item() == pytest.approx(welded.sum().item() * 2 * 9 / 8, rel=0.05)


def test_split_vertices_make_no_edge_slower_to_look_up():
    def probes(tri):
        """The mean length of the chain that an edge's lookup walks."""
        _, buckets, table = mesh.build_topology(tri)
        links, lengths = table[:buckets].long(), torch.zeros(buckets)
        while links.any():
            lengths += links > 0
            links = table[buckets + links - 1].where(links > 0, 0).long()
        assert lengths.sum() == tri.numel()
        return lengths.square().sum() / lengths.sum()

    tri = scenes.sphere(5)[1]
    assert probes(torch.arange(tri.numel()).view(-1, 3)) <= probes(tri) < 4


def test_images_that_share_vertices_all_add_to_their_gradient(device):
    pos, tri = scenes.torus(device, views=1)
    rast, _ = mesh.rasterize(pos[0], tri, (30, 30), torch.tensor([[0, 224], [30, 100]]))
    scenes.assert_matches_twin(
        lambda color, pos: mesh.antialias(color, rast, pos, tri, mesh.build_topology(tri)),
        lambda color, pos: twins.antialias(color, rast.cpu().double(), pos, tri.cpu()),
        [torch.rand(2, 30, 30, 3, device=device), pos[0]],
    )


@pytest.mark.parametrize("size", [0.513, 0.5], ids=["inside a pixel", "between pixels"])
def test_coverage_sums_to_the_area_and_grows_with_it(size, device):
    half = torch.tensor(size, device=device, requires_grad=True)
    pos, tri = scenes.quad(device)
    area = coverage(torch.cat([pos[..., :2] * half, pos[..., 2:]], -1), tri, 64).sum() * (2 / 64) ** 2
    assert area.item() == pytest.approx(4 * size**2, rel=2e-3)
    assert torch.autograd.grad(area, half)[0].item() == pytest.approx(8 * size, rel=0.05)


def test_a_triangle_that_reaches_behind_the_eye_blends_like_its_visible_part(device):
    far_end = torch.tensor([[-0.9, 0.4, 0.0, 2.0], [1.1, 0.7, 0.0, 2.0]])
    behind = torch.tensor([0.1, -3.0, 0.0, -1.0])
    cut = far_end + 0.6 * (behind - far_end)  # still in front, and far below the screen
    whole = coverage(torch.cat([far_end, behind[None]])[None].to(device), torch.tensor([[0, 1, 2]], device=device))
    front = coverage(torch.cat([far_end, cut])[None].to(device), torch.tensor([[0, 1, 3], [0, 3, 2]], device=device))
    assert ((whole > 0) & (whole < 1)).sum() > 30
    assert ((whole - front).abs() > 1e-3).sum() <= 2  # the quad's diagonal meets the outline


def test_blends_from_four_sides_add_up_past_the_colours_as_in_nvdiffrast(device):
    pos = scenes.flat([(-0.05, -0.04), (0.05, -0.045), (0.0, 0.05)], device)
    image = coverage(pos, torch.tensor([[0, 1, 2]], device=device), size=5)
    assert image[0, 2, 2, 0] < -0.2


def test_the_order_of_triangles_on_an_edge_does_not_matter(device):
    pos, tri = non_manifold(device)
    assert relative_error(coverage(pos, tri.flip(0)), coverage(pos, tri)) < 1e-6


def test_a_neighbour_that_was_not_drawn_does_not_hide_an_edge(device):
    pos = scenes.flat([(-0.6, -0.7), (0.2, 0.8), (-0.8, 0.5), (float("nan"), 0.0)], device)
    tri = torch.tensor([[0, 1, 2], [1, 0, 3], [1, 0, 9], [1, 0, 1]], device=device)
    assert torch.equal(coverage(pos, tri), coverage(pos, tri[:1]))


def test_hostile_rast_and_vertices_leave_a_constant_image_alone(device):
    pos, rast = scenes.hostile(2, 30, 4, device=device).requires_grad_(), scenes.hostile(2, 20, 23, 4, device=device)
    rast[:, :15, :, 3] = torch.randint(60, (2, 15, 23))
    tri = torch.randint(-2, 33, (50, 3), device=device)
    color = torch.ones(2, 20, 23, 3, device=device, requires_grad=True)
    for topology in (None, mesh.build_topology(tri.flip(0))):
        out = mesh.antialias(color, rast, pos, tri, topology)
        grad_color, grad_pos = torch.autograd.grad(out.sum(), [color, pos])
        assert torch.equal(out, color) and not grad_pos.any()
        assert grad_color.sum().item() == pytest.approx(color.numel())


def test_each_image_of_a_batch_keeps_its_own_gradient(device):
    """nvdiffrast now and then gives an edge's gradient to the same edge in another image."""
    pos, tri = (each.to(device) for each in torus_scene()[:2])
    pos = pos[:1].repeat(6, 1, 1).requires_grad_()
    rast, (color, pull) = mesh.rasterize(pos, tri, (20, 20))[0].detach(), torch.rand(2, 6, 20, 20, 1, device=device)
    (whole,) = torch.autograd.grad(mesh.antialias(color, rast, pos, tri), pos, pull)
    apart = torch.cat([mesh.antialias(color[[i]], rast[[i]], pos[[i]], tri) for i in range(6)])
    assert whole.any()
    torch.testing.assert_close(whole, torch.autograd.grad(apart, pos, pull)[0])
