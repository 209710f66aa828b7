import pytest
import torch

import scenes
from any3d import mesh
from any3d.checking import relative_error
from any3d.mesh import twins

FILTERS = ["nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"]
BOUNDARIES = ["wrap", "clamp", "zero", "cube"]


def lookups(device, boundary_mode, size=(8, 16), textures=2):
    """tex, uv, uv_da and the bias, spread over every level and past every edge."""
    cube = boundary_mode == "cube"
    tex = torch.rand(textures, *((6, size[0], size[0]) if cube else size), 3)
    uv = torch.randn(2, 13, 19, 3) if cube else torch.rand(2, 13, 19, 2) * 2 - 0.5
    uv_da = torch.randn(2, 13, 19, 2 * uv.shape[-1]) * torch.randn(2, 13, 19, 1).exp() / max(size)
    return [value.to(device) for value in (tex, uv, uv_da, torch.randn(2, 13, 19))]


def compare(inputs, **options):
    scenes.assert_matches_twin(lambda *a: mesh.texture(*a, **options), lambda *a: twins.texture(*a, **options), inputs)


@pytest.mark.parametrize("boundary_mode", BOUNDARIES)
@pytest.mark.parametrize("filter_mode", FILTERS)
def test_matches_the_twin(filter_mode, boundary_mode, device):
    compare(lookups(device, boundary_mode), filter_mode=filter_mode, boundary_mode=boundary_mode)


@pytest.mark.parametrize("boundary_mode", BOUNDARIES)
@pytest.mark.parametrize("size", [(5, 3), (1, 9), (7, 2), (25, 60), (130, 67), (2, 256)], ids=str)
def test_any_size_of_texture_has_mips(size, boundary_mode, device):
    tex, uv, uv_da, bias = lookups(device, boundary_mode, size, textures=1)
    compare([tex, uv, uv_da, bias * 3 + 2], boundary_mode=boundary_mode)


@pytest.mark.parametrize("boundary_mode", ["wrap", "clamp"])
def test_a_texture_of_one_texel_is_constant(boundary_mode, device):
    tex, *rest = lookups(device, boundary_mode, (1, 1))
    out = mesh.texture(tex, *rest, boundary_mode=boundary_mode)
    torch.testing.assert_close(out, tex.expand_as(out))


@pytest.mark.parametrize("size", [(600, 1000), (3, 5)], ids=str)
def test_a_constant_texture_of_odd_extents_is_constant_at_every_level(size, fast_device):
    _, uv, uv_da, bias = lookups(fast_device, "wrap")
    levels = torch.linspace(-1, 11, bias.numel(), device=fast_device).view_as(bias)
    tex = torch.full((1, *size, 3), 0.7, device=fast_device)
    for out in (mesh.texture(tex, uv, uv_da), mesh.texture(tex, uv, mip_level_bias=levels)):
        torch.testing.assert_close(out, torch.full_like(out, 0.7))


@pytest.mark.parametrize("size", [(600, 1000), (1024, 1024), (3, 4097)], ids=str)
def test_large_pyramids_match_the_twin_and_keep_the_mean(size, fast_device):
    tex = torch.rand(2, *size, 3, device=fast_device)
    want = torch.cat([level.flatten() for level in twins.build_mip(tex.cpu().double())])
    assert relative_error(mesh.build_mip(tex).texels, want) < 1e-6
    top = mesh.texture(tex.requires_grad_(), tex.new_zeros(2, 1, 1, 2), mip_level_bias=tex.new_full((2, 1, 1), 99))
    torch.testing.assert_close(top, tex.mean((1, 2), keepdim=True))
    top.sum().backward()
    torch.testing.assert_close(tex.grad * size[0] * size[1], torch.ones_like(tex))


@pytest.mark.parametrize("channels", [1, 2, 7, 12])
def test_any_number_of_channels(channels, device):
    _, uv, uv_da, _ = lookups(device, "wrap")
    compare([torch.rand(1, 8, 16, channels, device=device), uv, uv_da])


@pytest.mark.parametrize("max_mip_level", [0, 1, 2, 99])
def test_max_mip_level_limits_built_and_prebuilt_levels(max_mip_level, device):
    inputs = lookups(device, "wrap")
    for mip, limit in [
        (None, max_mip_level),
        (mesh.build_mip(inputs[0]), max_mip_level),
        (mesh.build_mip(inputs[0], max_mip_level), None),
    ]:
        scenes.assert_matches_twin(
            lambda *a, mip=mip, limit=limit: mesh.texture(*a, mip, max_mip_level=limit),
            lambda *a: twins.texture(*a, max_mip_level=max_mip_level),
            inputs,
        )


@pytest.mark.parametrize("boundary_mode", ["wrap", "cube"])
@pytest.mark.parametrize(("count", "max_mip_level"), [(0, None), (2, None), (3, 1)])
def test_listed_levels_get_their_own_gradients(count, max_mip_level, boundary_mode, device):
    tex, uv, _, bias = lookups(device, boundary_mode)
    levels = [torch.rand_like(level) for level in twins.build_mip(tex)[:count]]
    options = {"boundary_mode": boundary_mode, "max_mip_level": max_mip_level}
    scenes.assert_matches_twin(
        lambda tex, uv, bias, *mip: mesh.texture(tex, uv, None, bias, list(mip), **options),
        lambda tex, uv, bias, *mip: twins.texture(tex, uv, None, bias, mip, **options),
        [tex, uv, bias + 1, *levels],
    )


@pytest.mark.parametrize("boundary_mode", BOUNDARIES)
def test_neighbouring_pixels_that_share_texels_all_add_their_gradient(boundary_mode, device):
    tex, uv, uv_da, bias = lookups(device, boundary_mode, (4, 4))
    sweep = torch.linspace(-1.3, 1.3, 13 * 19, device=device).view(1, 13, 19, 1)
    compare([tex, uv[:1, :1, :1] * 0.3 + sweep.expand_as(uv), uv_da * 0.01, bias * 0 + 7], boundary_mode=boundary_mode)
    compare([tex, uv[:1, :1, :1] * 0.3 + sweep.expand_as(uv)], boundary_mode=boundary_mode)


@pytest.mark.parametrize("wanted", range(4))
def test_each_gradient_can_be_asked_for_alone(wanted, device):
    inputs = lookups(device, "cube")
    every = [value.clone().requires_grad_() for value in inputs]
    mesh.texture(*every, boundary_mode="cube").sum().backward()
    inputs[wanted].requires_grad_()
    mesh.texture(*inputs, boundary_mode="cube").sum().backward()
    torch.testing.assert_close(inputs[wanted].grad, every[wanted].grad)


def test_a_constant_cube_map_is_constant_across_edges_and_corners(device):
    steps = torch.tensor([-1.0, -0.999, 0.0, 0.999, 1.0], device=device)
    directions = torch.cartesian_prod(steps, steps, steps)
    directions = directions[directions.any(1)][None, None]
    out = mesh.texture(torch.ones(1, 6, 4, 4, 3, device=device), directions, boundary_mode="cube")
    torch.testing.assert_close(out, torch.ones_like(out))


@pytest.mark.parametrize("boundary_mode", BOUNDARIES)
@pytest.mark.parametrize("filter_mode", FILTERS)
def test_invalid_coordinates_give_zeros_and_spare_the_rest(filter_mode, boundary_mode, device):
    tex, uv, uv_da, bias = lookups(device, boundary_mode)
    clean = mesh.texture(tex, uv, uv_da, bias, None, filter_mode, boundary_mode)
    uv[:, 0, :, 0], uv[:, 1, :, 1] = float("nan"), float("inf")
    uv[:, 2] = 0.0 if boundary_mode == "cube" else -float("inf")
    inputs = [value.requires_grad_() for value in (tex, uv, uv_da, bias)]
    out = mesh.texture(*inputs, None, filter_mode, boundary_mode)
    out.sum().backward()
    assert not out[:, :3].any() and torch.equal(out[:, 3:], clean[:, 3:])
    assert not uv.grad[:, :3].any()
    assert all(value.grad is None or value.grad.isfinite().all() for value in inputs)


@pytest.mark.parametrize("boundary_mode", BOUNDARIES)
@pytest.mark.parametrize("filter_mode", FILTERS)
def test_hostile_values_only_ever_blend_real_texels(filter_mode, boundary_mode, device):
    tex, *rest = lookups(device, boundary_mode, (5, 6))
    rest = [scenes.hostile(*value.shape, device=device) for value in rest]
    out = mesh.texture(tex.requires_grad_(), *rest, None, filter_mode, boundary_mode)
    out.sum().backward()
    assert out.min() >= 0 and out.max() <= 1
    torch.testing.assert_close((tex.grad * tex).sum(), out.sum())  # the lookup is linear in the texture


def test_a_round_footprint_has_a_finite_level_gradient(device):
    tex, uv, _, _ = lookups(device, "wrap", (16, 16))
    uv_da = torch.tensor([0.2, 0, 0, 0.2], device=device).repeat(2, 13, 19, 1).requires_grad_()
    bias = torch.zeros(2, 13, 19, device=device, requires_grad=True)
    mesh.texture(tex, uv, uv_da, bias).sum().backward()
    torch.testing.assert_close((uv_da.grad * uv_da).sum(-1), bias.grad / torch.tensor(2.0).log())
