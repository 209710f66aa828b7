import math

import pytest
import torch
from torch.testing import assert_close

from any3d import light
from any3d.light import twins
from any3d.light.filter_cubemap import FilterCubemap


@pytest.mark.parametrize("angle", [0.05, 0.4, 1.0, 1.5])
@pytest.mark.parametrize("size", [1, 7, 12])
def test_the_cone_misses_no_texel_across_edges_and_corners(angle, size, fast_device):
    cube = torch.rand(6, size, size, 4)
    got = FilterCubemap.call(cube.to(fast_device), 0.9, angle).cpu()
    assert_close(got, twins.filter_cubemap(cube.double(), 0.9, angle).float(), rtol=1e-4, atol=1e-5)


def test_a_sky_that_is_linear_in_the_direction_has_its_known_irradiance(fast_device):
    directions = twins.cube_directions(16).float().to(fast_device)
    assert_close(light.diffuse_cubemap(1 + directions), 1 + 2 / 3 * directions, rtol=0, atol=2e-3)


def test_a_mirror_keeps_the_map_and_any_roughness_keeps_a_constant(fast_device):
    cube = torch.rand(6, 8, 8, 3, device=fast_device)
    assert_close(light.specular_cubemap(cube, 0), cube)
    assert_close(light.specular_cubemap(0 * cube + 3, 0.6), 0 * cube + 3)


def test_the_split_sum_of_a_mirror_is_fresnels_term(device):
    cosines = torch.linspace(0.05, 1, 20, device=device)
    fresnel = (1 - cosines) ** 5
    assert_close(light.split_sum(cosines, 0 * cosines), torch.stack([1 - fresnel, fresnel], 1), rtol=0, atol=1e-4)


def test_a_white_sky_gives_the_materials_albedo(fast_device):
    sky = torch.ones(6, 64, 64, 3, device=fast_device, requires_grad=True)
    normals, to_eye = (torch.nn.functional.normalize(torch.rand(1, 4, 5, 3), dim=-1) for _ in range(2))
    colour, roughness, metallic = torch.rand(1, 4, 5, 3), 0.4 + 0.59 * torch.rand(1, 4, 5, 1), torch.rand(1, 4, 5, 1)
    got = light.prefilter(sky).shade(*(each.to(fast_device) for each in (normals, to_eye, colour, roughness, metallic)))
    scale, bias = twins.split_sum((normals * to_eye).sum(-1).double(), roughness[..., 0].double()).float().split(1, -1)
    want = colour * (1 - metallic) + (0.04 * (1 - metallic) + colour * metallic) * scale + bias
    assert_close(got.cpu(), want, rtol=0, atol=4e-3)
    assert torch.autograd.grad(got.sum(), sky)[0].sum().item() == pytest.approx(got.sum().item(), rel=1e-4)


@pytest.mark.parametrize("shape", [(6, 32, 32, 3), (6, 96, 96, 3), (6, 64, 32, 3), (64, 128, 3)])
def test_a_map_that_cannot_be_halved_to_sixteen_is_refused(shape):
    with pytest.raises(ValueError, match="power of two from 64 on"):
        light.prefilter(torch.ones(shape))
    with pytest.raises(ValueError, match="roughness must be from 0 to 1"):
        light.specular_cubemap(torch.ones(6, 4, 4, 3), math.nan)
