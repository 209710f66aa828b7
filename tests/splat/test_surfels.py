import math

import pytest
import torch
from torch.testing import assert_close

from any3d import splat
from any3d.checking import relative_error
from any3d.splat import twins
from any3d.splat.twins.blend import within_limits
from any3d.splat.twins.scene import SIZE, random_scene
from any3d.splat.twins.traced import surfel_alphas


def scene(device, count=60, channels=3, cameras=2):
    means, quats, scales, opacities, _, viewmats, Ks = random_scene(count, cameras)
    parts = means, quats, 2 * scales[:, :2], opacities, torch.rand(count, channels), viewmats, Ks
    return [each.to(device) for each in parts]


@pytest.mark.parametrize("channels", [3, 11])
def test_the_bounds_lose_no_pixel_within_the_radii_even_of_discs_that_cross_the_cameras_plane(channels, device):
    inputs = scene(device, channels=channels)
    inputs[2][:3] = 4
    surfels = splat.project_surfels(*inputs, *SIZE)
    everywhere = surfels.splats.radii.where(surfels.splats.radii == 0, 1000)
    surfels = surfels._replace(splats=surfels.splats._replace(radii=everywhere))
    images, maps = splat.blend_surfels(surfels, *SIZE)
    (radii, means2d, depths, _, colors), discs = surfels
    for camera in range(2):
        order = depths[camera].argsort(stable=True)[(radii[camera, :, 0] == 0).sum() :]
        parts = means2d, discs, torch.cat([colors, depths[..., None]], 2)
        parts = [each[camera, order].cpu().double() for each in parts]
        want, sure = twins.blend_surfels(*parts, *SIZE), within_limits(surfel_alphas(*parts[:2], *SIZE))
        got = torch.cat([images, maps.depths, *maps], 3)[camera].cpu()
        assert ((got - want) * sure).abs().max() < 5e-3


def test_a_tilted_disc_has_its_normal_and_two_layers_their_distortion(device):
    turn = [math.cos(0.2), 0, math.sin(0.2), 0]
    parts = [[0, 0, 2], [0, 0, 3]], [turn, turn], [[1, 1]] * 2, [0.4, 0.5], [[1], [0]], [torch.eye(4).tolist()]
    inputs = [torch.tensor(each, device=device).float() for each in (*parts, [[[9, 0, 4.5], [0, 9, 4.5], [0, 0, 1]]])]
    image, maps = splat.blend_surfels(splat.project_surfels(*inputs, 9, 9), 9, 9, backgrounds=inputs[4][0])
    want = [0.4 + 0.3, 0.4 * 2 + 0.3 * 3, 0.7, -0.7 * math.sin(0.4), 0, -0.7 * math.cos(0.4), 3, 2 * 0.4 * 0.3]
    assert_close(torch.cat([image, *maps], 3)[0, 4, 4].cpu(), torch.tensor(want), atol=1e-5, rtol=0)


def test_surfels_that_are_not_finite_or_have_no_size_change_nothing(device):
    def drawn(inputs):
        leaves = [each.clone().requires_grad_() for each in inputs[:6]]
        image, maps = splat.blend_surfels(splat.project_surfels(*leaves, inputs[6], *SIZE), *SIZE)
        (image.sum() + sum(each.sum() for each in maps)).backward()
        return image, [leaf.grad for leaf in leaves]

    inputs = scene(device, 30)
    inputs[0][0], inputs[1][1], inputs[2][2], inputs[3][3], inputs[4][4] = math.nan, 0, math.inf, math.nan, math.inf
    inputs[2][5] = 0
    (image, grads), (want, want_grads) = drawn(inputs), drawn([each[6:] for each in inputs[:5]] + inputs[5:])
    assert_close(image, want)
    assert not any(grad[:6].any() for grad in grads[:5]) and relative_error(grads[5], want_grads[5]) < 1e-4


def test_no_surfels_give_the_background(device):
    inputs = scene(device, 0)
    inputs[0].requires_grad_()
    image, maps = splat.blend_surfels(
        splat.project_surfels(*inputs, *SIZE), *SIZE, backgrounds=torch.ones(3, device=device)
    )
    image.sum().backward()
    assert (image == 1).all() and not any(each.any() for each in maps)
