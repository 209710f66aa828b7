"""Projecting and blending together: empty and hostile scenes, formats, and bad arguments."""

import re

import pytest
import torch

import scenes
from any3d import splat
from any3d.checking import relative_error
from any3d.splat.twins.scene import SIZE, random_scene


def step(inputs, device, **options):
    leaves = [value.detach().to(device).requires_grad_() for value in inputs]
    images, alphas = splat.render(*leaves, *SIZE, **{"sh_degree": 2} | options)
    return images.detach(), *torch.autograd.grad(images.square().sum() + alphas.sum(), leaves[:6])


@pytest.mark.parametrize("case", ["no Gaussians", "none in view", "no cameras"])
def test_nothing_to_draw_gives_the_background_and_zero_gradients(case, device):
    inputs = random_scene(0 if case == "no Gaussians" else 40, 0 if case == "no cameras" else 2)
    inputs[0] = inputs[0] + torch.tensor([0, 1e3, 0])
    images, *grads = step(inputs, device, backgrounds=torch.tensor([0.1, 0.2, 0.3], device=device))
    assert torch.equal(images.cpu(), torch.tensor([0.1, 0.2, 0.3]).expand(len(inputs[5]), *SIZE[::-1], 3))
    assert all(grad.shape == value.shape and not grad.any() for grad, value in zip(grads, inputs, strict=False))


@pytest.mark.parametrize("options", [{}, {"sh_degree": None, "antialias": True}], ids=["harmonics", "colours"])
def test_gaussians_that_are_not_finite_are_dropped_with_zero_gradients(options, device):
    inputs, bad = random_scene(80), []
    inputs[4] = inputs[4][:, 0].abs() if options else inputs[4]
    for which in range(5):
        for value in (float("nan"), float("inf"), -float("inf")):
            inputs[which].view(80, -1)[len(bad), 0] = value
            bad.append(len(bad))
    inputs[1][15], inputs[3][16], inputs[3][17], inputs[2][18] = 0.0, 0.0, 0.001, 1e30
    inputs[3][19] = 1 / 255  # the least that counts, which no pixel reaches unless it lies on the centre
    images, *grads = step(inputs, device, **options)
    want, *want_grads = step([*(value[20:] for value in inputs[:5]), *inputs[5:]], device, **options)
    assert torch.equal(images, want)
    assert not any(grad[:20].any() for grad in grads[:5])
    kept = [*(grad[20:] for grad in grads[:5]), grads[5]]
    assert max(map(relative_error, kept, want_grads)) < scenes.SPLAT_GRADIENT_NOISE


@pytest.mark.parametrize("camera_model", ["pinhole", "ortho", "fisheye"])
def test_hostile_values_keep_alpha_between_0_and_1(camera_model, device):
    inputs = [scenes.hostile(*value.shape, device="cpu") for value in random_scene(2000)[:5]] + random_scene(1)[5:]
    leaves = [value.to(device).requires_grad_() for value in inputs]
    images, alphas = splat.render(*leaves, *SIZE, sh_degree=0, camera_model=camera_model)
    alphas.sum().backward()
    assert not images.isnan().any() and alphas.min() >= 0 and 0 < alphas.max() <= 1


def test_the_image_repeats_bit_for_bit_even_at_equal_depths(device):
    inputs = random_scene(400, 1)
    inputs[0][200:] = inputs[0][:200]
    images = [splat.render(*(value.to(device) for value in inputs), *SIZE, sh_degree=1)[0] for _ in range(5)]
    assert all(torch.equal(image, images[0]) for image in images)


def test_half_precision_and_strided_inputs(device):
    inputs = [value.half() for value in random_scene(60)]
    strided = [torch.stack([value, value], -1).to(device)[..., 1] for value in inputs]
    assert torch.equal(step(strided, device)[0], step([value.float() for value in inputs], device)[0])


def test_a_short_fit_converges(device):
    means, quats, scales, opacities, _, viewmats, Ks = (value.to(device) for value in random_scene(40, 1))
    true = [means / 2, quats, (2 * scales).log(), opacities.logit(0.1), torch.rand_like(means)]
    Ks[:, :2] *= 16 / 52

    def draw(means, quats, scales, opacities, colors):
        return splat.render(means, quats, scales.exp(), opacities.sigmoid(), colors, viewmats, Ks, 24, 16)[0]

    goal, losses = draw(*true), []
    leaves = [(value + 0.2 * torch.randn(value.shape).to(device)).requires_grad_() for value in true]
    optimiser = torch.optim.Adam(leaves, 0.03)
    for _ in range(50):
        optimiser.zero_grad()
        (loss := (draw(*leaves) - goal).square().mean()).backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 30


@scenes.large
def test_more_than_2_to_the_31_overlaps(gpu):
    def draw(count):
        torch.manual_seed(0)
        colors, depths = torch.rand(70_000, 3, device=gpu)[:count], torch.arange(count, device=gpu) / 1e4 + 1
        means = torch.nn.functional.pad(depths[:, None], (2, 0))
        Ks = torch.tensor([[[1000.0, 0, 1920], [0, 1000, 1080], [0, 0, 1]]], device=gpu)
        shape = (
            torch.ones(count, 4, device=gpu),
            torch.full((count, 3), 100.0, device=gpu),
            torch.full_like(depths, 0.5),
        )
        return splat.render(means, *shape, colors, torch.eye(4, device=gpu)[None], Ks, 3840, 2160)[0]

    assert torch.equal(draw(70_000), draw(100))  # the first few hide the rest


NAMES = ["means", "quats", "scales", "opacities", "colors", "viewmats", "Ks"]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"means": torch.ones(5, 2)}, ValueError, "project: means must have shape [..., N, 3], got [5, 2]"),
        ({"quats": None}, TypeError, "project: quats must be a tensor, got NoneType"),
        ({"scales": torch.ones(4, 3)}, ValueError, "project: scales must have shape [5, 3], got [4, 3]"),
        ({"opacities": torch.ones(5, 1)}, ValueError, "project: opacities must have shape [5], got [5, 1]"),
        ({"viewmats": torch.eye(4)}, ValueError, "project: viewmats must have shape [cameras, 4, 4], got [4, 4]"),
        ({"Ks": torch.ones(1, 3, 3)}, ValueError, "project: Ks must have shape [2, 3, 3], got [1, 3, 3]"),
        ({"colors": torch.ones(5, 4, 3)}, ValueError, "colors must have shape [5, at least 9, 3] for degree 2"),
        (
            {"colors": torch.ones(4, 3), "sh_degree": None},
            ValueError,
            "colors must have shape [5, channels], got [4, 3]",
        ),
        ({"colors": None}, ValueError, "blend: splats without colours need a depth mode"),
        ({"sh_degree": 5}, ValueError, "the degree must be from 0 to 4, got 5"),
        ({"width": 0}, ValueError, "width and height must be from 1 to 524288, got 0 and 8"),
        (
            {"camera_model": "ftheta"},
            ValueError,
            "camera_model must be one of 'pinhole', 'ortho', 'fisheye', got 'ftheta'",
        ),
        ({"depth": "median"}, ValueError, "blend: depth must be one of None, 'accumulated', 'expected', got 'median'"),
        ({"backgrounds": torch.ones(2, 4)}, ValueError, "blend: backgrounds must have shape [2, 3], got [2, 4]"),
    ],
)
def test_bad_argument(changes, error, message):
    good = dict(zip(NAMES, random_scene(5), strict=True)) | {"width": 8, "height": 8, "sh_degree": 2}
    with pytest.raises(error, match=re.escape(message)):
        splat.render(**good | changes)
