import math

import pytest
import torch

from any3d import geometry
from any3d.checking import worst_twin_error
from any3d.geometry import twins


@pytest.mark.parametrize(("dims", "k", "norm"), [(3, 1, 2), (3, 40, 2), (7, 3, 1)])
def test_values_and_gradients_equal_the_twins(dims, k, norm, device):
    clouds = [torch.randn(2, count, dims).to(device) for count in (70, 50)]
    assert torch.equal(geometry.knn_points(*clouds, k, norm=norm)[1], twins.knn_points(*clouds, k, norm=norm)[1])
    ops = [lambda a, b, ops=ops: ops.knn_points(a, b, k, norm=norm)[0] for ops in (geometry, twins)]
    assert worst_twin_error(*ops, clouds) < 1e-5


def test_padding_and_points_that_are_not_finite_are_no_neighbours(device):
    queries = torch.zeros(2, 2, 3, device=device, requires_grad=True)
    points = torch.tensor([math.nan, 2, 1], device=device)[:, None].repeat(2, 1, 3)
    counts = {"query_counts": torch.tensor([2, 1], device=device), "point_counts": torch.tensor([2, 99], device=device)}
    distances, nearest = geometry.knn_points(queries, points, 2, **counts)
    assert nearest.tolist() == [[[1, -1], [1, -1]], [[2, 1], [-1, -1]]]
    assert distances.tolist() == [[[12, 0], [12, 0]], [[3, 12], [0, 0]]]
    assert torch.autograd.grad(distances.sum(), queries)[0][..., 0].tolist() == [[-4, -4], [-6, 0]]


def test_an_empty_cloud(device):
    some, none = torch.ones(1, 2, 3, device=device), torch.ones(1, 0, 3, device=device)
    assert geometry.knn_points(some, none)[1].tolist() == [[[-1], [-1]]]
    assert geometry.knn_points(none, some)[1].shape == (1, 0, 1)


def test_clouds_that_do_not_match_are_named():
    with pytest.raises(
        ValueError, match=r"points must have shape \[1, points, 3\] to go with queries, got \[1, 4, 2\]"
    ):
        geometry.knn_points(torch.ones(1, 2, 3), torch.ones(1, 4, 2))
