import pytest
import torch
from torch.testing import assert_close

from any3d import splat
from any3d.checking import relative_error
from any3d.splat.twins.scene import SIZE, random_scene

LENSES = {
    "plain": {},
    "opencv": {"radial": [-0.1, 0.02, 0, 0.01], "tangential": [0.01, -0.02], "thin_prism": [0.01, 0, -0.01, 0.002]},
    "fisheye": {"model": "fisheye", "radial": [-0.04, 0.01, 0, 0.001]},
    "ftheta": {"model": splat.FTheta([0, 1 / 60, 0, 1e-7], [0, 60], True, 1.5, (1.02, 0.01, -0.01))},
    "ftheta by angle": {"model": splat.FTheta([0, 1 / 60], [0, 60, 0, -3], False, 1.5)},
}


def cameras(device, lens, shutter=None):
    viewmats, Ks = (each.to(device) for each in random_scene(0, 3)[-2:])
    options = {k: torch.tensor([v] * 2, device=device) if isinstance(v, list) else v for k, v in LENSES[lens].items()}
    motion = torch.linalg.matrix_exp(torch.tensor([[0, 1, 2, 3], [-1, 0, 1, 2], [-2, -1, 0, 1], [0] * 4]) * 0.01)
    end = motion.to(device) @ viewmats[:2] if shutter else None
    return splat.Cameras(viewmats[:2], Ks[:2], *SIZE, **options, shutter=shutter, end_viewmats=end)


@pytest.mark.parametrize("shutter", [None, "down", "up", "left", "right"])
@pytest.mark.parametrize("lens", LENSES)
def test_a_point_on_a_pixels_ray_is_drawn_at_that_pixel(lens, shutter, fast_device):
    seen = cameras(fast_device, lens, shutter)
    origins, directions = seen.rays().flatten(1, 2).split(3, 2)
    pixels, is_valid = seen.to_pixels(origins + 2 * directions, 0.1)
    want = torch.cartesian_prod(torch.arange(SIZE[1]), torch.arange(SIZE[0])).flip(1) + 0.5
    assert is_valid.all() and (pixels.cpu() - want).abs().max() < 2e-3


def test_a_shutter_starts_and_ends_at_its_two_poses():
    seen = cameras("cpu", "plain", "up")
    for row, pose in (-1, seen.start), (0, seen.end):
        assert_close(seen.rays()[:, row], splat.Cameras(pose, random_scene(0)[-1], *SIZE).rays()[:, row])


def test_through_a_plain_lens_small_gaussians_look_as_they_do_when_projected(fast_device):
    means, quats, _, opacities, colors, viewmats, Ks = (each.to(fast_device) for each in random_scene(80))
    gaussians = means.clamp(-0.5, 0.5), quats, 0.05 + 0.03 * torch.rand_like(means)
    want = splat.render(*gaussians, opacities, colors, viewmats, Ks, *SIZE, sh_degree=2, blur=0)[0]
    seen = splat.Cameras(viewmats, Ks, *SIZE)
    splats = splat.project_unscented(*gaussians, opacities, colors, seen, sh_degree=2, blur=0)
    assert relative_error(splat.blend(splats, *SIZE)[0], want) < 0.02
    assert relative_error(splat.blend_volumes(splats, *gaussians, seen.rays())[0], want) < 0.02


def test_bad_gaussians_are_left_out_and_get_no_nan(device):
    means, quats, scales, opacities, colors = (each.to(device) for each in random_scene(20)[:5])
    means[0], quats[1], scales[2], opacities[3] = torch.nan, torch.nan, 0, torch.nan
    leaves = [each.requires_grad_() for each in (means, quats, scales, opacities)]
    seen = cameras(device, "fisheye")
    image, _ = splat.blend_volumes(splat.project_unscented(*leaves, colors[:, 0], seen), *leaves[:3], seen.rays())
    image.sum().backward()
    assert image.isfinite().all() and all(leaf.grad.isfinite().all() and not leaf.grad[:4].any() for leaf in leaves)
