import pytest
import torch
from torch.utils.checkpoint import checkpoint

from any3d import image, splat
from any3d.checking import relative_error
from any3d.runtime import modes
from any3d.splat import guess, tiles
from any3d.splat.twins.scene import SIZE, random_scene


def scene(device, count=150, stored=16):
    means, quats, scales, opacities, coefficients, *camera = (each.to(device) for each in random_scene(count))
    values = means, quats, scales.log(), opacities.logit(), coefficients[:, :1], coefficients[:, 1:stored]
    return splat.RawGaussians(*(each.clone().requires_grad_() for each in values)), (*camera, *SIZE)


@pytest.mark.parametrize(("degree", "stored", "antialias"), [(0, 1, False), (1, 16, True), (3, 16, False)])
def test_it_equals_render_on_the_activated_values(degree, stored, antialias, device):
    raw, camera = scene(device, stored=stored)
    options, statistics = {"sh_degree": degree, "antialias": antialias}, torch.zeros_like(raw.means, requires_grad=True)
    frame = splat.render_raw(raw, *camera, **options, statistics=statistics)
    splats = splat.project(*raw.activated(), *camera, **options)
    want, pull = splat.blend(splats, *SIZE)[0], torch.randn_like(frame.images)
    *grads, to_places = torch.autograd.grad(want, [*raw, splats.means2d], pull)
    frame.images.backward(pull)
    assert relative_error(frame.images, want) < 1e-5
    assert max(relative_error(each.grad, grad) for each, grad in zip(raw, grads, strict=True)) < 1e-3
    radii, lengths = (
        splats.radii.amax(2),
        (to_places * pull.new_tensor(SIZE)).norm(dim=2),
    )  # half the size, times 2 cameras
    assert relative_error(statistics.grad, torch.stack([lengths, radii > 0, radii], 2).sum(0)) < 1e-4
    assert torch.equal(frame.visible(), radii.any(0))


def test_too_little_capacity_spoils_the_picture_and_spares_the_gaussians(device):
    raw, camera = scene(device)
    whole = splat.render_raw(raw, *camera, sh_degree=3)
    fitting, short = (splat.render_raw(raw, *camera, sh_degree=3, capacity=int(whole.overlaps) - n) for n in (0, 1))
    assert torch.equal(fitting.images, whole.images) and short.overlaps == whole.overlaps
    image.photometric_loss(short.images, whole.images.detach()).backward()
    assert short.images.isnan().all() and short.alphas.isnan().all() and not any(each.grad.any() for each in raw)


@torch.no_grad()
def test_a_guessed_length_changes_no_picture_and_a_miss_is_drawn_again(device, monkeypatch):
    raw, camera = scene(device)
    scenes = [raw._replace(log_scales=raw.log_scales + growth) for growth in (0, 0.05, 2, -3, 0)]
    wanted, exact = [splat.render_raw(each, *camera, sh_degree=3).images for each in scenes], []
    monkeypatch.setattr(guess, "GUESSES_ON_CPU", True)
    monkeypatch.setattr(guess, "_overlaps_per_splat", {})
    monkeypatch.setattr(guess, "list_tiles", lambda *given: exact.append(number) or tiles.list_tiles(*given))
    for number, (each, want) in enumerate(zip(scenes, wanted, strict=True)):  # noqa: B007
        assert torch.equal(splat.render_raw(each, *camera, sh_degree=3).images, want)
    assert exact == [0, 2, 4]


def test_with_a_capacity_it_compiles_as_one_graph():
    raw, camera = scene("cpu")

    def draw(*values):
        return splat.render_raw(splat.RawGaussians(*values), *camera, sh_degree=3, capacity=5000).images

    assert torch.equal(torch.compile(draw, fullgraph=True, backend="aot_eager")(*raw), draw(*raw))


def test_a_checkpointed_render_saves_the_same_lists_both_times(fast_device, monkeypatch):
    raw, camera = scene(fast_device)
    monkeypatch.setattr(guess, "GUESSES_ON_CPU", True)
    monkeypatch.setattr(guess, "_overlaps_per_splat", {})

    def draw(means):
        return splat.render_raw(raw._replace(means=means), *camera, sh_degree=3).images.sum()

    got = torch.autograd.grad(checkpoint(draw, raw.means, use_reentrant=False), raw.means)
    torch.testing.assert_close(got, torch.autograd.grad(draw(raw.means), raw.means), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("as_older_releases", [False, True])
def test_hooks_on_saved_tensors_are_noticed_and_go_on_working(as_older_releases, monkeypatch):
    if as_older_releases:
        monkeypatch.setattr(modes, "_top_hooks", None)
    packed = []
    assert not modes.may_recompute()
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: packed.append(tensor) or tensor, lambda each: each):
        assert modes.may_recompute()
        torch.ones(2, requires_grad=True).sin()
    assert len(packed) == 1 and not modes.may_recompute()
