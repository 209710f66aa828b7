import pytest
import torch

from any3d.points import ball_query
from any3d.points.ball_query import BallQuery


@pytest.mark.parametrize("in_tree", [False, True])
def test_it_finds_the_first_points_strictly_inside_among_many_ties(in_tree, device):
    queries, points = torch.randint(6, (2, 40, 3)).float(), torch.randint(6, (2, 300, 3)).float()
    points[0, 5] = torch.nan
    counts = torch.tensor([40, 17]), torch.tensor([300, 100])
    squares, found = BallQuery.call(*(each.to(device) for each in (queries, points, *counts)), 20, 2.0, in_tree)
    for cloud in range(2):
        for row, query in enumerate(queries[cloud]):
            gaps = (points[cloud, : counts[1][cloud]] - query).square().sum(1)
            want = (gaps < 4).nonzero()[: 20 * (row < counts[0][cloud]), 0]
            assert found[cloud, row].tolist() == [*want.tolist(), *[-1] * (20 - len(want))]
            assert squares[cloud, row, : len(want)].tolist() == gaps[want].tolist()


def test_a_negative_radius_is_refused():
    with pytest.raises(ValueError, match="radius"):
        ball_query(torch.rand(1, 2, 3), torch.rand(1, 2, 3), 1, -1)
