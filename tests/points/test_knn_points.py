import importlib
import math

import pytest
import torch

from any3d import geometry
from any3d.checking import worst_twin_error
from any3d.geometry import twins
from any3d.op import OPS


@pytest.fixture(autouse=True, params=["all pairs", "tree"])
def search(request, monkeypatch):
    module = importlib.import_module("any3d.points.knn_points")
    monkeypatch.setattr(module, "_TREE_COSTS", dict.fromkeys(["cpu", "cuda"], (0, 0, 1)))
    monkeypatch.setattr(module, "_LEAST_FOR_A_TREE", 0 if request.param == "tree" else math.inf)
    OPS["knn_points"].cache_clear()
    yield
    OPS["knn_points"].cache_clear()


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
    with pytest.raises(ValueError, match=r"points must have shape \[1, M, 3\], got \[1, 4, 2\]"):
        geometry.knn_points(torch.ones(1, 2, 3), torch.ones(1, 4, 2))


@pytest.mark.parametrize(("dims", "norm"), [(3, 2), (2, 1)])
def test_of_equal_distances_the_earlier_point_comes_first(dims, norm, fast_device):
    queries, points = (torch.randint(6, (2, count, dims)).float().to(fast_device) for count in (200, 3001))
    got, want = (ops.knn_points(queries, points, 20, norm=norm) for ops in (geometry, twins))
    assert all(map(torch.equal, got, want))


def test_clusters_far_apart_with_padding_and_holes(fast_device):
    queries, points = (torch.randn(2, count, 3) * 1e-2 + torch.randint(3, (2, count, 1)) * 50 for count in (300, 2500))
    points[:, ::7, 1], queries[:, 5] = math.inf, math.nan
    counts = torch.tensor([2500, 1203], device=fast_device)
    distances, nearest = geometry.knn_points(queries.to(fast_device), points.to(fast_device), 3, point_counts=counts)
    points[1, 1203:] = math.inf
    want = twins.knn_points(queries, points, 3)[0].nan_to_num(0)
    torch.testing.assert_close(distances.cpu(), want, rtol=1e-5, atol=0)
    assert (nearest[:, 5] == -1).all() and nearest[1].max() < 1203 and (nearest % 7 != 0).all()
