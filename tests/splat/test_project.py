import pytest
import torch

import scenes
from any3d import splat
from any3d.checking import relative_error
from any3d.splat import twins
from any3d.splat.lens import lens
from any3d.splat.twins.scene import SIZE, random_scene


def compare(inputs, device, **options):
    *inputs, Ks = inputs
    options["near"] = 0.5
    scenes.assert_matches_twin(
        lambda *values: splat.project(*values, Ks.to(device), *SIZE, **options)[1:],
        lambda *values: twins.project(*values, Ks.double(), *SIZE, **options)[1:],
        [value.to(device) for value in inputs],
    )
    got = splat.project(*(value.to(device) for value in (*inputs, Ks)), *SIZE, **options).radii
    assert torch.equal(got.cpu(), twins.project(*(value.double() for value in (*inputs, Ks)), *SIZE, **options).radii)
    assert 0 < got.count_nonzero() < got.numel()


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("camera_model", ["pinhole", "ortho", "fisheye"])
def test_matches_the_twin(camera_model, antialias, device):
    compare(random_scene(300, 3), device, sh_degree=0, camera_model=camera_model, antialias=antialias)


@pytest.mark.parametrize(("degree", "stored"), [(0, 1), (1, 4), (1, 16), (2, 9), (3, 16), (3, 25), (4, 25)])
@pytest.mark.parametrize("per_camera", [False, True])
def test_harmonics_of_every_degree(degree, stored, per_camera, device):
    inputs = random_scene(131)
    inputs[4] = torch.randn(2, 131, stored, 3) if per_camera else inputs[4][:, :stored] * 3
    inputs[5][:, :3] *= 1.3  # a pose that also scales
    compare(inputs, device, sh_degree=degree)
    moving, fixed = (
        splat.project(*(value.to(device).requires_grad_(wanted) for value in inputs), *SIZE, sh_degree=degree).colors
        for wanted in (True, False)
    )
    torch.testing.assert_close(moving, fixed)  # the eye is found by autograd's inverse, or in the kernel


@pytest.mark.parametrize("count", [1, 31, 33, 63, 65, 129])
def test_pose_gradients_sum_right_wherever_the_gaussians_end_in_a_wave(count, device):
    inputs = random_scene(count + 32)
    inputs[3][:32], inputs[0][32] = 1e-4, 0.1  # nothing visible in the first 32 lanes
    compare(inputs, device, sh_degree=1)


def test_leading_dimensions_are_separate_scenes(device):
    batch = [
        torch.stack(pair)[None].to(device).requires_grad_()
        for pair in zip(random_scene(70), random_scene(70), strict=True)
    ]

    def step(inputs):
        images, _ = splat.render(*inputs, *SIZE, sh_degree=2)
        return images, *torch.autograd.grad(images.square().sum(), inputs[:6])

    together = step(batch)
    for scene in range(2):
        alone = step([value[0, scene] for value in batch])
        assert torch.equal(together[0][0, scene], alone[0])
        assert (
            max(map(relative_error, [grad[0, scene] for grad in together[1:]], alone[1:])) < scenes.SPLAT_GRADIENT_NOISE
        )


def test_covariances_can_replace_rotations_and_scales(device):
    means, quats, scales, *rest = (value.to(device) for value in random_scene(90))

    def step(convert):
        leaves = quats.clone().requires_grad_(), scales.clone().requires_grad_()
        given = {"covars": splat.covariance(*leaves)} if convert else {}
        shapes = splat.project(means, *((None, None) if convert else leaves), *rest, *SIZE, sh_degree=0, **given).shapes
        return shapes, *torch.autograd.grad(shapes.sum(), leaves)

    torch.testing.assert_close(step(True), step(False), rtol=1e-3, atol=1e-4)


def test_a_black_gaussian_can_still_brighten(device):
    means, quats, scales, opacities, _, *cameras = (value.to(device) for value in random_scene(3, 1))
    black = torch.tensor(-0.5 / 0.28209479177)
    steps = torch.stack([black.nextafter(black + sign) if sign else black for sign in (-1, 0, 1)]).to(device)
    coefficients = steps[None, None].repeat(3, 1, 1).requires_grad_()
    colors = splat.project(means * 0, quats, scales, opacities, coefficients, *cameras, *SIZE, sh_degree=0).colors
    colors.sum().backward()
    assert torch.equal(coefficients.grad[0, 0] > 0, steps * 0.28209479177 + 0.5 >= 0)


@pytest.mark.parametrize("camera_model", ["pinhole", "ortho", "fisheye"])
def test_the_lens_alone_matches_the_twin(camera_model, device):
    means, quats, scales, *_, Ks = random_scene(100)
    points, covars = means * 3 + torch.tensor([0, 0, 9]), twins.covariance(quats, scales)
    scenes.assert_matches_twin(
        lambda *values: lens(*values, Ks.to(device), *SIZE, camera_model),
        lambda *values: twins.lens(*values, Ks.double(), *SIZE, camera_model),
        [points.view(2, 50, 3).to(device), covars.view(2, 50, 3, 3).to(device)],
    )


def test_harmonics_alone_honour_a_mask(device):
    mask = torch.rand(3, 45) < 0.7
    scenes.assert_matches_twin(
        lambda *values: splat.harmonics(4, *values, mask.to(device)),
        lambda *values: twins.harmonics(4, *values) * mask[..., None],
        [torch.randn(3, 45, 3, device=device), torch.randn(3, 45, 25, 3, device=device)],
    )
