import math

import pytest
import torch
import torch.utils.cpp_extension
from nvdiffrec_render.renderutils import specular_cubemap

plugin = torch.utils.cpp_extension.load(name="renderutils_plugin", sources=["no such file.cu"], with_cuda=True)


def bsdf_pbr_specular(colour, normal, least):
    """It stands for the program's own function, which the plugin finds by this name."""
    return colour * normal.clamp(min=least)


def test_the_filter_gives_sums_and_their_weight_and_its_backward_is_the_transpose(fast_device):
    light, grad = torch.rand(6, 8, 8, 3, device=fast_device), torch.randn(6, 8, 8, 4, device=fast_device)
    bounds, lobe = plugin.specular_bounds(8, 0.0), (0.5, math.cos(math.pi / 2))
    sums = plugin.specular_cubemap_fwd(light, bounds, *lobe)
    torch.testing.assert_close(sums[..., :3] / sums[..., 3:], specular_cubemap(light, 0.5, 1.0))
    back = plugin.specular_cubemap_bwd(light, bounds, grad, *lobe)
    torch.testing.assert_close((back * light).sum(), (sums * grad)[..., :3].sum(), atol=1e-4, rtol=1e-4)


def test_points_that_a_batch_shares_get_the_sum_of_its_gradients():
    points, matrices = torch.rand(1, 5, 3), torch.rand(2, 4, 4)
    grad = plugin.xfm_bwd(points, matrices, torch.ones_like(plugin.xfm_fwd(points, matrices, True, False)), True)
    torch.testing.assert_close(grad, matrices.sum((0, 1))[:3].expand(1, 5, 3))


def test_shading_is_handed_to_the_programs_own_code():
    colour, normal = torch.tensor([2.0]), torch.tensor([0.0, 3])
    assert plugin.pbr_specular_fwd(colour, normal, 1.0, False).tolist() == [2, 6]
    assert [each.tolist() for each in plugin.pbr_specular_bwd(colour, normal, 1.0, torch.ones(2))] == [[4], [0, 2]]
    with pytest.raises(NotImplementedError, match="bsdf_lambert"):
        plugin.lambert_fwd(normal, normal, False)
