import importlib
import math

import pytest
import torch

from any3d.points import farthest_points, twins


@pytest.mark.parametrize("dims", [1, 3, 7])
def test_it_agrees_with_its_twin_over_several_launches(dims, device, monkeypatch):
    monkeypatch.setattr(importlib.import_module("any3d.points.farthest_points"), "_VALUES_IN_A_LAUNCH", 5000 * dims)
    points = torch.randint(50, (1300, dims)).float()
    counts, starts, first = map(torch.tensor, ([12, 3, 0], [0, 1200, 1203, 1300], [700, 1, 0]))
    got = farthest_points(*(each.to(device) for each in (points, counts, starts, first)))
    assert got.tolist() == twins.farthest_points(points, counts, starts, first).tolist()


def test_equal_points_and_overflowing_distances_are_each_chosen_once(device):
    points = torch.tensor([[0.0], [0], [3e38], [-3e38], [0]], device=device)
    assert farthest_points(points, 5).tolist() == [0, 2, 3, 1, 4]
    assert farthest_points(points[:0], 0).tolist() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(4, 3), 5), "count must be from 0 to 4 for cloud 0, got 5"),
        ((torch.ones(4, 3), 1, torch.tensor([0, 3])), "starts must rise from 0 to 4"),
        ((torch.ones(4, 3), 1, None, torch.tensor([4])), "first must be from 0 to 3"),
        ((torch.tensor([[0], [math.nan]]), 1), "finite, got row 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        farthest_points(*arguments)
