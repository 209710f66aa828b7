import itertools
import math

import pytest
import torch

from any3d import geometry
from any3d.checking import worst_twin_error
from any3d.geometry import twins
from any3d.soft.twins import random_faces

QUAD = torch.tensor([[[-3.0, -3, 2], [3.1, -3, 2], [3, 3.3, 2]], [[-3, -3, 2], [3, 3.3, 2], [-3, 3, 2]]])


@pytest.mark.parametrize(("blur", "correct", "clip", "cull"), [*itertools.product((0, 0.02), *[(False, True)] * 3)])
def test_values_and_gradients_equal_the_twins(blur, correct, clip, cull, device):
    corners, size = random_faces(30), (17, 11)
    options = {"faces_per_pixel": 4, "blur_radius": blur, "perspective_correct": correct}
    options |= {"clip_weights": clip, "cull_backfaces": cull}
    got = geometry.rasterize_fragments(corners.to(device), size, **options).face_ids.cpu()
    assert torch.equal(got, twins.rasterize_fragments(corners.double(), size, **options).face_ids)
    ops = [lambda x, ops=ops: tuple(ops.rasterize_fragments(x, size, **options)[1:]) for ops in (geometry, twins)]
    assert worst_twin_error(*ops, [corners.to(device)]) < 1e-4


def test_x_points_left_and_y_up(device):
    corners = torch.tensor([[[0.0, 0, 1], [9, 0, 1], [0, 9, 1]]], device=device)
    covered = geometry.rasterize_fragments(corners, (4, 6)).face_ids[0, ..., 0] == 0
    assert covered[:2, :3].all() and covered.sum() == 6


def test_the_nearest_of_a_deep_pile_are_kept_in_order(fast_device):
    depths = torch.randperm(3000) // 2 + 1.0
    corners = QUAD[:1].repeat(len(depths), 1, 1) * 3 + torch.tensor([0, 3, 0])
    corners[..., 2] = depths[:, None]
    fragments = geometry.rasterize_fragments(corners.to(fast_device), (24, 24), faces_per_pixel=50, clip_weights=True)
    assert torch.equal(fragments.face_ids[0, -1, 0].cpu(), depths.argsort(stable=True)[:50])


def test_each_image_has_its_own_faces(device):
    corners, ranges = random_faces(20).to(device), torch.tensor([[0, 7], [7, 0], [9, 11]], device=device)
    together = geometry.rasterize_fragments(corners, (9, 9), ranges, faces_per_pixel=2).face_ids
    for image, (first, count) in zip(together, ranges.tolist(), strict=True):
        alone = geometry.rasterize_fragments(corners[first : first + count], (9, 9), faces_per_pixel=2).face_ids[0]
        assert torch.equal(image, alone.where(alone < 0, alone + first))


def test_the_two_halves_of_a_clipped_face_count_once(device):
    options = {"faces_per_pixel": 2, "blur_radius": 0.1}
    counts = [
        (geometry.rasterize_fragments(QUAD.to(device), (8, 8), partners=partners, **options).face_ids >= 0).sum(3)
        for partners in (None, torch.tensor([1, 0], device=device))
    ]
    assert counts[0].max() == 2 and (counts[1] == 1).all()


def test_bad_faces_and_indices_change_nothing_else(device):
    good = random_faces(6)
    bad = good.clone()
    bad[0, 0, 0], bad[1, 1, 1], bad[2, 2, 2], bad[3], bad[4, 0, 2], bad[5, :, 0] = (
        math.nan,
        math.inf,
        math.nan,
        1,
        -1,
        3e38,
    )
    corners = torch.cat([good, bad]).to(device).requires_grad_()
    ranges, partners = torch.tensor([[0, 2**31 - 1], [-5, 3]], device=device), torch.arange(100, 112, device=device)
    got = geometry.rasterize_fragments(corners, (8, 8), ranges[:1], blur_radius=0.01, partners=partners)
    assert torch.equal(got.depths, geometry.rasterize_fragments(good.to(device), (8, 8), blur_radius=0.01).depths)
    got.distances.sum().backward()
    assert corners.grad[:6].any() and not corners.grad[6:].any()
    assert geometry.rasterize_fragments(corners, (8, 8), ranges).face_ids.max() < 6


def test_no_faces_give_background_and_no_gradient(device):
    corners = torch.zeros(0, 3, 3, device=device, requires_grad=True)
    fragments = geometry.rasterize_fragments(corners, (3, 4), faces_per_pixel=2)
    assert all((each == -1).all() for each in fragments) and fragments.weights.shape == (1, 3, 4, 2, 3)
    assert torch.autograd.grad(fragments.depths.sum(), corners)[0].shape == (0, 3, 3)


def test_a_hard_blend_has_finite_gradients(device):
    distances = torch.tensor([[-1.0, 1], [1, 0]], device=device, requires_grad=True)
    alphas = geometry.alpha_blend(distances, torch.tensor([[0, 1], [0, -1]], device=device), 1e-8)
    alphas.sum().backward()
    assert alphas.tolist() == [1, 0] and not distances.grad.any()


def test_an_id_out_of_range_interpolates_to_zero(device):
    attributes, ids = (
        torch.ones(2, 3, 4, device=device, requires_grad=True),
        torch.tensor([-1, 1, 2, 2**40], device=device),
    )
    out = geometry.interpolate_faces(attributes, ids, torch.ones(4, 3, device=device))
    out.sum().backward()
    assert out[:, 0].tolist() == [0, 3, 0, 0] and attributes.grad[:, 0, 0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corners": torch.zeros(2, 3)}, r"corners must have shape \[faces, 3, 3\], got \[2, 3\]"),
        ({"resolution": (0, 4)}, "resolution must be from 1"),
        ({"ranges": torch.zeros(3).int()}, "ranges must have shape"),
        ({"partners": torch.zeros(3).int()}, r"partners must have shape \[2\]"),
        ({"faces_per_pixel": 0}, "faces_per_pixel must be at least 1"),
        ({"blur_radius": math.nan}, "blur_radius must be finite"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        geometry.rasterize_fragments(**{"corners": QUAD, "resolution": (4, 4)} | change)
