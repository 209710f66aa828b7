"""The parts of diff_gaussian_rasterization's interface that the recordings do not show."""

import pytest
import torch
from diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer, SparseGaussianAdam

from any3d.checking import relative_error
from any3d.splat.twins.scene import random_scene


def rasterizer(device, **extra):
    """A camera at z = -3 that looks along +z, with 40 pixels to a unit of tangent."""
    view, clip = torch.eye(4, device=device), torch.tensor([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]])
    view[3, 2] = 3
    clip = view @ (clip * torch.tensor([2.0, 2.5, 1, 1])).to(device)
    camera = {"viewmatrix": view, "projmatrix": clip, "campos": view.inverse()[3, :3], "tanfovx": 0.5, "tanfovy": 0.4}
    settings = {
        "image_height": 32,
        "image_width": 40,
        "bg": torch.full((3,), 0.25, device=device),
        "scale_modifier": 1.0,
    }
    return GaussianRasterizer(
        GaussianRasterizationSettings(**camera, **settings, sh_degree=0, prefiltered=False, debug=False, **extra)
    )


def gaussians(device, count=60):
    means, quats, scales, opacities, *_ = random_scene(count)
    values = {
        "means3D": means / 2,
        "means2D": 0 * means,
        "opacities": opacities[:, None],
        "colors_precomp": torch.rand(count, 3),
    }
    values |= {"scales": scales, "rotations": torch.nn.functional.normalize(quats)}
    return {name: value.to(device).requires_grad_() for name, value in values.items()}


@pytest.mark.parametrize(
    ("extra", "variable", "channels"),
    [({}, "", []), ({}, "depth", [1, 1]), ({"antialiasing": False}, "", [1]), ({"kernel_size": 0.1}, "depth", [])],
    ids=["original", "depth", "current", "mip"],
)
@pytest.mark.parametrize("count", [0, 60])
def test_each_flavour_returns_its_own_outputs(extra, variable, channels, count, device, monkeypatch):
    monkeypatch.setenv("ANY3D_DGR", variable)
    inputs = gaussians(device, count)
    color, radii, *rest = rasterizer(device, **extra)(**inputs)
    assert [value.shape for value in (color, *rest)] == [(n, 32, 40) for n in (3, *channels)] and color.is_contiguous()
    assert (radii.shape, radii.dtype) == ((count,), torch.int32) and (color == 0.25).all() == (count == 0)
    color.clamp_(0, 1).sum().backward()
    assert all(value.grad.shape == value.shape and value.grad.any() == (count > 0) for value in inputs.values())


def test_inverse_depth_is_blended_like_a_colour(device):
    inputs = gaussians(device)
    inverse = rasterizer(device, antialiasing=False)(**inputs)[2]
    as_color = (1 / (inputs["means3D"][:, 2:] + 3)).expand(-1, 3)
    plain = rasterizer(device)
    plain.raster_settings = plain.raster_settings._replace(bg=torch.zeros(3, device=device))
    want = plain(**inputs | {"colors_precomp": as_color})[0][:1]
    grads = [torch.autograd.grad(image.square().sum(), inputs["means3D"])[0] for image in (inverse, want)]
    assert relative_error(inverse, want) < 1e-5 and relative_error(*grads) < 1e-4


@pytest.mark.parametrize("size", [0.03, 1e-5], ids=["small", "below the floor"])
def test_antialiasing_scales_opacity_by_the_root_of_the_determinants_ratio(size, device):
    inputs = gaussians(device, 1)
    scale = torch.tensor(size, device=device, requires_grad=True)
    inputs |= {
        "means3D": torch.zeros(1, 3, device=device),
        "scales": scale.expand(1, 3),
        "opacities": torch.full((1, 1), 2.0, device=device),
    }
    variance = (scale * 40 / 3) ** 2
    thinned = inputs["opacities"] * ((variance / (variance + 0.3)) ** 2).clamp_min(2.5e-5).sqrt()
    got = rasterizer(device, antialiasing=True)(**inputs)[0]
    want = rasterizer(device, antialiasing=False)(**inputs | {"opacities": thinned})[0]
    assert (got != 0.25).any() and relative_error(got, want) < 1e-6
    grads = [torch.autograd.grad(image.sum(), scale)[0] for image in (got, want)]
    assert relative_error(*grads) < 1e-3


def test_subpixel_offsets_of_several_pixels_shift_the_image(device):
    inputs = gaussians(device)
    inputs["opacities"] = inputs["opacities"] * 0.3  # invisible beyond three sigmas, where the tiles end
    still, shifted = (
        rasterizer(device, kernel_size=0.1, subpixel_offset=torch.tensor([dx, 0.0], device=device).expand(32, 40, 2))(
            **inputs
        )[0]
        for dx in (0, 3)
    )
    same_tile = torch.arange(37) % 16 < 13
    torch.testing.assert_close(shifted[..., :37][..., same_tile], still[..., 3:][..., same_tile])


def test_mark_visible_is_the_near_plane_test(device):
    points = torch.tensor([[0.0, 0, 0], [99, 0, -2.7], [0, 0, -2.9], [0, 0, -9]], device=device)
    assert rasterizer(device).markVisible(points).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"colors_precomp": None}, "exactly one of shs and colors_precomp"),
        ({"shs": torch.ones(60, 1, 3)}, "exactly one of shs and colors_precomp"),
        ({"rotations": None}, "either scales and rotations, or cov3D_precomp"),
        ({"cov3D_precomp": torch.ones(60, 6)}, "either scales and rotations, or cov3D_precomp"),
        ({"colors_precomp": torch.ones(60, 4)}, r"colors_precomp must have shape \[60, 3\], got \[60, 4\]"),
    ],
)
def test_bad_argument(changes, message):
    with pytest.raises(ValueError, match=message):
        rasterizer("cpu")(**gaussians("cpu") | changes)


def test_the_first_coefficient_may_come_apart(device):
    inputs, shs = gaussians(device), torch.randn(60, 4, 3, device=device)
    del inputs["colors_precomp"]
    draw = GaussianRasterizer(rasterizer(device).raster_settings._replace(sh_degree=1))
    assert torch.equal(draw(**inputs, shs=shs)[0], draw(**inputs, dc=shs[:, :1], shs=shs[:, 1:])[0])


def test_sparse_adam_steps_only_visible_rows_and_corrects_no_bias(device):
    value = torch.zeros(3, 2, device=device, requires_grad=True)
    optimiser, value.grad = SparseGaussianAdam([value], lr=0.5, eps=1e-15), torch.full_like(value, 2)
    optimiser.step(torch.tensor([True, False, True], device=device), 3)
    torch.testing.assert_close(value[:, 0].cpu(), -0.5 * 0.1 / 0.001**0.5 * torch.tensor([1.0, 0, 1]))
    assert not optimiser.state[value]["exp_avg"][1].any()


def test_splatams_fork_gives_the_depth_at_which_half_the_light_is_gone(device):
    draw = GaussianRasterizer(GaussianRasterizationSettings(*rasterizer(device).raster_settings[:11]))
    inputs = {"means3D": [[0.0, 0, 1], [0, 0, 0], [0, 0, 2]], "opacities": [[0.4], [0.3], [0.9]]}
    inputs |= {"scales": [[0.2] * 3] * 3, "rotations": [[1.0, 0, 0, 0]] * 3, "colors_precomp": [[1.0] * 3] * 3}
    outputs = draw(means2D=None, **{name: torch.tensor(value, device=device) for name, value in inputs.items()})
    _, _, depth = outputs
    assert depth.shape == (1, 32, 40) and (depth[0, 16, 20], depth[0, 0, 0]) == (4, 15)
    color, radii = outputs  # as a program for Inria's first release does
    assert color is outputs[0] and radii is outputs[1]


def test_unpacking_too_many_outputs_names_the_setting():
    with pytest.raises(ValueError, match="set ANY3D_DGR=depth"):
        _, _, _, _ = rasterizer("cpu")(**gaussians("cpu"))
