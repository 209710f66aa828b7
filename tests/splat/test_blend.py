import importlib

import pytest
import torch

import scenes
from any3d import splat
from any3d.checking import relative_error
from any3d.splat import tiles, twins
from any3d.splat.tiles import list_tiles
from any3d.splat.twins.scene import SIZE, random_scene


def splats_of(count=120, channels=3, cameras=2):
    inputs = random_scene(count, cameras)
    inputs[4] = torch.rand(count, channels)
    return twins.project(*inputs, *SIZE, near=0.5)


def moved(splats, device):
    return splat.Splats(*(value.contiguous().to(device) for value in splats))


def compare(splats, device, size=SIZE, depth=None):
    radii, *inputs = moved(splats, device)
    settled = twins.settled(splats, *size)
    assert settled.float().mean() > 0.95

    def through(blend, radii):
        def run(*values):
            outputs = blend(splat.Splats(radii, *values[:4]), *size, backgrounds=values[4], depth=depth)
            return tuple(out * settled.to(out.device) for out in outputs)

        return run

    scenes.assert_matches_twin(
        through(splat.blend, radii),
        through(twins.blend, radii.cpu()),
        [*inputs, torch.rand(len(radii), inputs[3].shape[-1], device=device)],
    )


@pytest.mark.parametrize(
    ("channels", "depth"), [(3, None), (3, "accumulated"), (3, "expected"), (1, None), (35, "accumulated")]
)
def test_matches_the_twin(channels, depth, device):
    compare(splats_of(channels=channels), device, depth=depth)


@pytest.mark.parametrize("size", [(1, 1), (16, 16), (17, 15), (7, 52)], ids=str)
def test_any_size_of_image(size, device):
    splats = splats_of()
    compare(splats._replace(means2d=splats.means2d * torch.tensor(size) / torch.tensor(SIZE)), device, size)


@pytest.mark.parametrize("opacity", [0.02, 1.5], ids=["faint", "opaque"])
def test_hundreds_of_splats_in_one_tile(opacity, device):
    """Several batches deep, and with opaque splats past the cap on alpha and the end of the transmittance."""
    splats = splats_of(600, cameras=1)
    shapes = splats.shapes * torch.tensor([1, 1, 1, opacity])
    compare(splats._replace(means2d=splats.means2d / 4, shapes=shapes, radii=splats.radii * 3), device, (16, 16))


@pytest.mark.parametrize("misses", [0, 32])
@pytest.mark.parametrize("count", [1, 31, 33, 63, 65])
def test_a_tiles_list_may_end_anywhere_in_a_wave(count, misses, device):
    """The `misses` come first and touch only one corner, so elsewhere all hits are in the later lanes."""
    total = misses + count
    means2d, shapes = torch.rand(1, total, 2) * 16, torch.tensor([0.02, 0.004, 0.03, 0.08]).repeat(1, total, 1)
    means2d[0, :misses], shapes[0, :misses, :3] = 0.7, torch.tensor([3.0, 0, 3])
    depths, radii = torch.arange(1.0, total + 1)[None], torch.full((1, total, 2), 40, dtype=torch.int32)
    compare(splat.Splats(radii, means2d, depths, shapes, torch.rand(1, total, 3)), device, (16, 16))


def test_culling_loses_nothing_of_long_thin_splats(device):
    inputs = random_scene(60, 1)
    inputs[2], inputs[4] = torch.tensor([1.0, 0.004, 0.004]).expand(60, 3), torch.rand(60, 3)
    splats = twins.project(*inputs, *SIZE, near=1.5)
    got = splat.blend(moved(splats, device), *SIZE)[0].cpu()
    assert (got - twins.blend(splat.Splats(*(value.double() for value in splats)), *SIZE)[0]).abs().max() < 1e-3
    boxes = ((splats.radii * 2 / 16).clamp_max(torch.tensor([5, 4])).prod(-1)).sum()
    assert len(list_tiles(moved(splats, device), *SIZE, False, None).keys) < 0.75 * boxes


@pytest.mark.parametrize("count", [2, 3, 2047, 2049, 5000, 9001])
def test_a_tile_of_any_length_is_sorted_by_depth_and_then_by_index(count, device, monkeypatch):
    monkeypatch.setattr(importlib.import_module("any3d.splat.tiles"), "_MOST_FOR_ONE_BLOCK", 9000)
    depths, ones = torch.randint(-500, 500, (1, count)) / 8, torch.ones(1, count, 2)
    splats = splat.Splats(ones.int(), ones * 8, depths, torch.tensor([1.0, 0, 1, 1]).repeat(1, count, 1), ones)
    keys = list_tiles(moved(splats, device), 16, 16, False, None).keys
    assert torch.equal(keys.cpu() & 0xFFFFFFFF, depths[0].argsort(stable=True))


@pytest.mark.parametrize("channels", [3, 17])
def test_absgrad_sums_each_pixels_magnitude(channels, device):
    splats, size = splats_of(12, channels, 1), (6, 5)
    splats = splats._replace(means2d=(splats.means2d / 12).requires_grad_())
    cotangent = torch.randn(1, *size[::-1], channels)
    ours = moved(splats._replace(means2d=splats.means2d.detach()), device)
    ours.means2d.requires_grad_()
    image = splat.blend(ours, *size, absgrad=True)[0]
    for _ in range(3):  # each backward pass starts its sum anew
        image.backward(cotangent.to(device), retain_graph=True)

    shares = (twins.blend(splats, *size)[0] * cotangent).flatten(0, 2)
    terms = torch.cat([part.sum(1) for part in shares.split(16, 1)])  # each pass over 16 channels counts by itself
    want = sum(torch.autograd.grad(term, splats.means2d, retain_graph=True)[0].abs() for term in terms)
    assert relative_error(ours.means2d.absgrad, want) < 1e-4


def test_depth_alone_needs_no_colours(device):
    splats = moved(splats_of(), device)
    alone = splat.blend(splats._replace(colors=None), *SIZE, depth="expected")[0]
    torch.testing.assert_close(alone, splat.blend(splats, *SIZE, depth="expected")[0][..., 3:])


def test_a_nan_in_one_pixels_gradient_reaches_only_the_splats_on_that_pixel(device):
    splats = moved(splats_of(cameras=1), device)
    images, _ = splat.blend(splats._replace(colors=splats.colors.requires_grad_()), *SIZE)
    marker = torch.zeros_like(images)
    marker[0, SIZE[1] // 2, SIZE[0] // 2] = 1
    (weights,) = torch.autograd.grad(images, splats.colors, marker, retain_graph=True)
    (spoiled,) = torch.autograd.grad(images, splats.colors, marker.where(marker == 0, torch.nan))
    assert weights.any() and torch.equal(spoiled.isnan(), weights != 0)


@pytest.mark.parametrize("count", [2, 9, 10, 100, 2047, 2048, 2049, 4097, 7000])
def test_a_tile_of_any_length_is_sorted(device, count):
    depths = torch.randint(count // 2 + 1, (1, count), device=device) - 3.0
    radii, places = (
        torch.ones(1, count, 2, dtype=torch.int32, device=device),
        torch.full((1, count, 2), 8.0, device=device),
    )
    shapes = torch.tensor([1, 0, 1, 0.5], device=device).repeat(1, count, 1)
    keys = tiles.list_tiles(splat.Splats(radii, places, depths, shapes, None), 16, 16, False, None).keys
    assert torch.equal(keys & 0xFFFFFFFF, depths[0].argsort(stable=True))
