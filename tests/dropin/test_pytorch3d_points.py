"""The functions of `pytorch3d._C` for point clouds, against closed forms."""

import pytest
import torch

from any3d.dropin.pytorch3d_parts import _C

FIRST = torch.tensor([0])


@pytest.mark.parametrize(
    ("name", "mixed"), [("alphacomposite", 0.5 * 2 + 0.125 * 8), ("weightedsum", 3), ("weightedsumnorm", 4)]
)
def test_compositing_passes_over_empty_slots(name, mixed):
    inputs = (
        torch.tensor([[8.0, 2]]),
        torch.tensor([0.5, 0.9, 0.25]).view(1, 3, 1, 1),
        torch.tensor([1, -1, 0]).view(1, 3, 1, 1),
    )
    assert getattr(_C, f"accum_{name}")(*inputs).item() == mixed
    features, alphas = getattr(_C, f"accum_{name}_backward")(torch.ones(1, 1, 1, 1), *inputs)
    assert (features * inputs[0]).sum().item() == pytest.approx(mixed) and alphas[0, 1] == 0


def test_distances_between_points_and_faces_go_both_ways(fast_device):
    points = torch.tensor([[0.25, 0.25, 2], [3, 0, 0], [0.5, 0.25, 6]], device=fast_device)
    faces = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]) + torch.tensor([[[0, 0, 0]], [[0, 0, 5]]])
    faces, first = faces.to(fast_device), FIRST.to(fast_device)
    squares, found = _C.point_face_dist_forward(points, first, faces, first, 3, 5e-3)
    assert (squares.tolist(), found.tolist()) == ([4, 4, 1], [0, 0, 1])
    to_points, to_faces = _C.point_face_dist_backward(points, faces, found, torch.ones_like(squares), 5e-3)
    assert to_points.tolist() == [[0, 0, 4], [4, 0, 0], [0, 0, 2]] and to_faces[1, :, 2].tolist() == [-0.5, -1, -0.5]
    assert [each.tolist() for each in _C.face_point_dist_forward(points, first, faces, first, 2, 5e-3)] == [
        [4, 1],
        [0, 2],
    ]
    assert [each.tolist() for each in _C.edge_point_dist_forward(points, first, faces[:, :2], first, 2)] == [
        [4, 1.0625],
        [1, 2],
    ]


def test_points_are_kept_nearest_first_with_x_to_the_left(device):
    points = torch.tensor([[0.5, 0.5, 3], [0.5, 0.25, 1], [0.5, 0.5, -1]], device=device)
    ranges = FIRST.to(device), FIRST.to(device) + 3
    ids, depths, squares = _C.rasterize_points(points, *ranges, (2, 2), torch.full((3,), 0.3, device=device), 3, 0, 0)
    assert (ids[0, 0, 0].tolist(), depths[0, 0, 0].tolist()) == ([1, 0, -1], [1, 3, -1]) and (ids >= 0).sum() == 2
    grad = _C.rasterize_points_backward(points, ids, torch.ones_like(depths), torch.ones_like(squares))
    assert grad.tolist() == [[0, 0, 1], [0, -0.5, 1], [0, 0, 0]]


def test_the_small_functions():
    assert _C.mesh_normal_consistency_find_verts(torch.tensor([1, 3, 0, 2])).tolist() == [
        [1, 2],
        [1, 3],
        [2, 3],
        [4, 5],
    ]
    assert _C.gather_scatter(
        torch.tensor([[1.0], [2], [4]]), torch.tensor([[0, 1], [0, 2]]), False, False
    ).tolist() == [[6], [1], [1]]
    _C.sample_pdf(
        torch.tensor([[0.0, 1, 3]]), torch.tensor([[1.0, 3]]), quantiles := torch.tensor([[0.125, 0.625]]), 0.0
    )
    assert quantiles.tolist() == [[0.5, 2]]
