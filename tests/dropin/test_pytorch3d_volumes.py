"""The functions of `pytorch3d._C` for boxes and dense volumes, against closed forms and PyTorch's own sampling."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from any3d.dropin.pytorch3d_parts import _C

CUBE = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])


def rotations(count):
    return torch.linalg.qr(torch.randn(count, 3, 3)).Q  # Some of them mirror, which turns a box's sides inside out.


@pytest.mark.parametrize("is_turned", [False, True])
def test_boxes_on_a_lattice_share_the_product_of_their_overlaps(is_turned, fast_device):
    """Most of these pairs have sides in one plane, and turning them leaves the planes apart only by rounding."""
    lows, sizes = torch.randint(3, (40, 1, 3)), torch.randint(1, 4, (40, 1, 3))
    boxes = (lows + CUBE * sizes) @ rotations(1) + 7 if is_turned else lows + CUBE * sizes
    shared = ((lows + sizes).minimum((lows + sizes)[:, 0]) - lows.maximum(lows[:, 0])).clamp(min=0).prod(2).float()
    unions = sizes.prod(2) + sizes.prod(2).T - shared
    found = _C.iou_box3d(boxes[:25].to(fast_device), boxes.to(fast_device))
    assert_close(found, (shared[:25], (shared / unions)[:25]), atol=2e-5, rtol=1e-5, check_device=False)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_a_cube_and_itself_turned_by_45_degrees_share_an_octagonal_prism(scale):
    half = math.sqrt(0.5)
    cube = (CUBE[None] - 0.5) * scale
    shared, _ = _C.iou_box3d(cube, cube @ torch.tensor([[half, -half, 0], [half, half, 0], [0, 0, 1]]))
    assert shared.item() == pytest.approx(2 * (math.sqrt(2) - 1) * scale**3, rel=1e-6)


def test_the_eighths_of_a_box_share_as_much_with_another_as_the_whole_does():
    others = (CUBE * torch.rand(30, 1, 3) + torch.randn(30, 1, 3) / 3) @ rotations(30)
    whole, eighths = (_C.iou_box3d(boxes, others)[0] for boxes in (CUBE[None] - 0.5, (CUBE - CUBE[:, None]) / 2))
    assert whole.count_nonzero() > 15
    assert_close(eighths.sum(0), whole[0])


def test_no_boxes_give_an_empty_table():
    assert _C.iou_box3d(torch.empty(0, 8, 3), CUBE[None])[1].shape == (0, 1)


@pytest.mark.parametrize("splat", [False, True])
@pytest.mark.parametrize("align_corners", [False, True])
def test_adding_points_to_a_volume_is_the_transpose_of_sampling_it(align_corners, splat, fast_device):
    points = (torch.rand(2, 200, 3, device=fast_device) * 2.6 - 1.3).requires_grad_()
    features = torch.randn(2, 200, 2, device=fast_device, requires_grad=True)
    mask, grad = torch.randint(2, (2, 200), device=fast_device).float(), torch.randn(2, 3, 4, 5, 6, device=fast_device)
    mode = "bilinear" if splat else "nearest"
    sampled = F.grid_sample(grad.requires_grad_(), points[:, None, None], mode, align_corners=align_corners)
    loss = (0.7 * sampled[:, :, 0, 0].mT * F.pad(features, (1, 0), value=1) * mask[..., None]).sum()
    added, *expected = torch.autograd.grad(loss, [grad, points, features])

    both = torch.ones_like(grad)  # The densities and the features are two views of it, and both start above zero.
    options = torch.tensor([[4, 5, 6]] * 2, device=fast_device), mask, 0.7, align_corners, splat
    _C.points_to_volumes_forward(points, features, both[:, :1], both[:, 1:], *options)
    assert_close(both, 1 + added)
    found = torch.zeros_like(points), torch.zeros_like(features)
    _C.points_to_volumes_backward(points, features, *options, grad[:, :1].detach(), grad[:, 1:].detach(), *found)
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_smaller_grid_keeps_to_its_corner_of_the_volume_and_wild_points_add_nothing():
    points = torch.tensor([[[1, 1, 1], [math.nan, 0, 0], [0, math.inf, 0], [0, 0, -1e30]]])
    densities, volumes = torch.zeros(2, 1, 1, 4, 4, 4)
    ones = torch.ones(1, 4)
    _C.points_to_volumes_forward(
        points, ones[..., None], densities, volumes, torch.tensor([[2, 3, 4]]), ones, 1, True, True
    )
    assert densities[0, 0, 1, 2, 3] == densities.sum() == volumes.sum() == 1
