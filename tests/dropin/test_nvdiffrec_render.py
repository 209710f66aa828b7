import functools
import math

import nvdiffrast.torch as dr
import pytest
import torch
import torch.nn.functional as F
from nvdiffrec_render import renderutils
from nvdiffrec_render.light import EnvironmentLight
from torch.testing import assert_close

from any3d.light import twins
from any3d.light.filter_cubemap import _cone_angle


@functools.cache
def lit(device):
    light = EnvironmentLight((1 + (3 * twins.cube_directions(128)).sin()).float().to(device))
    light.build_mips()
    return light


def test_the_cones_and_the_brightness_are_the_originals():
    cones = [math.degrees(_cone_angle(roughness, 0.99)) for roughness in (0.08, 0.185, 0.29, 0.395, 0.5, 1)]
    assert cones == pytest.approx([1.23696, 6.67945, 17.25050, 36.31054, 63.49893, 89.10009], abs=1e-5)
    assert renderutils.diffuse_cubemap(torch.ones(6, 16, 16, 3)).mean().item() == pytest.approx(1.08, abs=0.005)


def test_each_level_is_the_averaged_map_at_its_roughness(fast_device):
    light = lit(fast_device)
    level = light.base.detach()
    for got, roughness in zip(light.specular, (0.08, 0.29, 0.5, 1), strict=True):
        assert_close(got, renderutils.specular_cubemap(level, roughness))
        coarsest, level = level, F.avg_pool2d(level.movedim(3, 1), 2).movedim(1, 3)
    assert_close(light.diffuse, renderutils.diffuse_cubemap(coarsest))
    assert light.get_mip(torch.tensor([0, 0.29, 0.5, 0.75, 1])).tolist() == pytest.approx([0, 1, 2, 2.5, 3])


@pytest.mark.parametrize(("roughness", "level"), [(0.29, 1), (0.5, 2)])
def test_shading_is_the_split_sum_with_this_branchs_blend(roughness, level, fast_device):
    light, colour = lit(fast_device), torch.rand(1, 3, 4, 3, device=fast_device)
    normals, eye = F.normalize(torch.rand_like(colour), dim=-1), torch.tensor([3.0, 2, 4], device=fast_device)
    places, surface = 0.1 * torch.rand_like(colour), colour.new_tensor([0.25, roughness, 0.6]).expand_as(colour)
    to_eye = F.normalize(eye - places, dim=-1)
    cosines = (normals * to_eye).sum(-1, keepdim=True)
    matte = dr.texture(light.diffuse[None], normals, boundary_mode="cube")
    glossy = dr.texture(light.specular[level][None], 2 * cosines * normals - to_eye, boundary_mode="cube")
    terms = twins.split_sum(cosines[..., 0].cpu().double(), torch.tensor(roughness).double(), 400).to(colour)
    shine = (0.04 * 0.4 + 0.6 * colour) * terms[..., :1] + terms[..., 1:]
    want = 0.75 * (0.4 * matte * colour + (glossy + roughness * (matte - glossy)) * shine)
    assert_close(light.shade(places, normals, colour, surface, eye), want, rtol=0, atol=4e-3)
    assert_close(light.shade(places, normals, colour, surface, eye, specular=False), 0.75 * matte * colour)
    assert light.shade(0 * places, 0 * normals, 0 * colour, 0 * surface, eye).isfinite().all()


def test_a_transform_turns_the_light():
    light, normals = lit(torch.device("cpu")).clone(), F.normalize(torch.randn(1, 2, 2, 3), dim=-1)
    with pytest.raises(RuntimeError, match="build_mips"):
        light.get_mip(normals)
    light.diffuse, light.specular = lit(torch.device("cpu")).diffuse, lit(torch.device("cpu")).specular
    want = light.shade(normals, normals[..., [1, 2, 0]], normals**0, 0 * normals, normals, False)
    light.xfm(torch.eye(4)[None, [1, 2, 0, 3]])
    assert_close(light.shade(normals, normals, normals**0, 0 * normals, normals, False), want)
