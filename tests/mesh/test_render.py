import pytest
import torch

from any3d import mesh
from any3d.checking import relative_error
from any3d.mesh.twins.scene import torus_scene

SIZE = 37, 70


def composed(pos, tri, size, colors=None, color_tri=None, tex=None, uv=None, uv_tri=None, alpha=False, **sampling):
    rast, rast_db = mesh.rasterize(pos, tri, size)
    color = covered = (rast[..., 3:] > 0).float()
    if tex is not None:
        places = mesh.interpolate(uv, rast, tri if uv_tri is None else uv_tri, rast_db, "all")
        color = color * mesh.texture(tex, *places, **sampling)
    if colors is not None:
        color = color * mesh.interpolate(colors, rast, tri if color_tri is None else color_tri)[0]
    return mesh.antialias(torch.cat([color, covered], -1) if alpha else color, rast, pos, tri)


@pytest.mark.parametrize("distance", [2.6, 0.6])
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ({"colors": (112, 3)}, {}),
        ({"tex": (1, 16, 32, 3), "uv": (112, 2)}, {}),
        ({"colors": (2, 112, 1), "tex": (2, 9, 13, 4), "uv": (2, 112, 2)}, {"alpha": True, "boundary_mode": "zero"}),
        ({"colors": (112, 3), "tex": (1, 8, 8, 3), "uv": (1, 112, 2)}, {"alpha": True, "max_mip_level": 0}),
    ],
    ids=["colours", "texture", "batched", "no mips"],
)
def test_it_equals_the_four_ops(shapes, options, distance, device):
    pos, tri = (each.to(device) for each in torus_scene(distance))
    tensors = {name: (1.2 * torch.rand(shape, device=device)).requires_grad_() for name, shape in shapes.items()}
    if "uv" in shapes:
        options = options | {"uv_tri": tri.flip(0).index_fill(0, torch.arange(0, 200, 9, device=device), 112)}
    if len(shapes) == 3:
        options = options | {"color_tri": options["uv_tri"].roll(4, 0)}
    got, want = (draw(pos.requires_grad_(), tri, SIZE, **tensors, **options) for draw in (mesh.render, composed))
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
    pull, leaves = torch.randn_like(want), [pos, *tensors.values()]
    assert max(map(relative_error, *(torch.autograd.grad(out, leaves, pull) for out in (got, want)))) < 1e-3


def test_it_keeps_nine_bytes_a_pixel_and_takes_prebuilt_parts():
    (pos, tri), tex, saved = torus_scene(), torch.rand(1, 8, 8, 3, requires_grad=True), []
    look = {"tex": tex, "uv": torch.rand(112, 2)}
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        picture = mesh.render(pos, tri, (200, 300), **look)
    assert sum(each.nbytes for each in saved if each.numel() >= 200 * 300) == 9 * 2 * 200 * 300
    built = {"mip": mesh.build_mip(tex), "topology": mesh.build_topology(tri)}
    assert torch.equal(picture, mesh.render(pos, tri, (200, 300), **look, **built))


def test_an_empty_mesh_gives_the_background(device):
    pos = torch.zeros(1, 0, 4, device=device, requires_grad=True)
    picture = mesh.render(pos, torch.zeros(0, 3, dtype=torch.int32, device=device), (5, 6), colors=pos[0, :, :3])
    picture.sum().backward()
    assert picture.shape == (1, 5, 6, 3) and not picture.any()


@pytest.mark.parametrize(
    ("look", "message"),
    [
        ({}, "give colors"),
        ({"tex": torch.rand(1, 4, 4, 3)}, "tex and uv"),
        ({"colors": torch.rand(112, 9)}, "channels"),
        ({"colors": torch.rand(3, 112, 3)}, "batch size of colors"),
        ({"colors": torch.rand(112, 2), "tex": torch.rand(1, 4, 4, 3), "uv": torch.rand(112, 2)}, "1 or 3"),
    ],
)
def test_what_does_not_fit_is_named(look, message):
    with pytest.raises(ValueError, match=f"render: .*{message}"):
        mesh.render(*torus_scene(), SIZE, **look)


def test_a_sliver_that_wins_a_pixel_by_rounding_has_its_true_gradient(device):
    """The centre of pixel (1, 1) lies far outside this triangle, but inside it once the vertices are rounded."""
    import nvdiffrast.torch as dr

    corners = torch.tensor([[1.0, 1.531], [2.0, 1.531], [1.5, 1.532], [1.0, 1.469], [2.0, 1.469], [1.5, 1.468]])
    pos = torch.nn.functional.pad(torch.nn.functional.pad(corners / 2 - 1, (0, 1)), (0, 1), value=1)[None].to(device)
    tri = torch.tensor([[0, 1, 2], [3, 4, 5]], device=device)
    grads = []
    for draw in mesh.rasterize, lambda *scene: dr.rasterize(dr.RasterizeCudaContext(), *scene):
        rast = draw(pos.requires_grad_(), tri, (4, 4))[0]
        assert rast[0, 1, 1, 3] > 0
        grads.append(torch.autograd.grad(rast[0, 1, 1, :2].sum(), pos)[0].abs().max())
    assert grads[0] == 0 and grads[1] > 1000
