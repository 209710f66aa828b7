import pytest
import torch
from torch_cluster import fps, grid_cluster, knn, knn_graph, nearest, radius, radius_graph

from any3d.dropin.pytorch3d_parts import _C

LINE = torch.tensor([[0.0], [1], [5], [9], [0], [4], [3]])


def test_each_cloud_gives_its_share_rounded_up_as_rows_of_the_whole(fast_device):
    src, batch = LINE.to(fast_device), torch.tensor([0, 0, 0, 0, 2, 2, 2], device=fast_device)
    assert fps(src, batch, 0.6, False, 4, None).tolist() == [0, 3, 2, 4, 5]
    assert fps(src.half(), ratio=torch.tensor([0.25, 1]), random_start=False, ptr=[0, 4, 7]).tolist() == [0, 4, 5, 6]
    assert {int(fps(src, batch)[2]) for _ in range(60)} == {4, 5, 6}


def test_an_unsorted_batch_and_a_ratio_past_one_are_refused():
    with pytest.raises(ValueError, match="sorted"):
        fps(LINE, torch.arange(7) % 2)
    with pytest.raises(ValueError, match="ratio"):
        fps(LINE, ratio=2.0)


def test_pytorch3d_gets_the_same_choices_in_padded_rows(fast_device):
    arguments = torch.stack([LINE[:4], LINE[3:]]), torch.tensor([4, 2]), torch.tensor([3, 5]), torch.tensor([0, 1])
    chosen = _C.sample_farthest_points(*(each.to(fast_device) for each in arguments))
    assert chosen.tolist() == [[0, 3, 2, -1, -1], [1, 0, -1, -1, -1]]


def pairs_of(mask):
    return {*map(tuple, mask.nonzero().tolist())}


@pytest.mark.parametrize("compiled", [lambda function: function, torch.jit.script])
def test_searches_stay_within_clouds_of_very_different_sizes(compiled, fast_device):
    batch_x, batch_y = (torch.arange(4).repeat_interleave(torch.tensor(n)) for n in ([700, 0, 2, 90], [5, 3, 4, 200]))
    x, y = torch.rand(len(batch_x), 3), torch.rand(len(batch_y), 3)
    gaps = torch.cdist(y.double(), x.double()).masked_fill(batch_y[:, None] != batch_x, torch.inf)
    x, y, batch_x, batch_y = (each.to(fast_device) for each in (x, y, batch_x, batch_y))
    near = compiled(knn)(x, y, 3, batch_x, batch_y)
    assert {*map(tuple, near.T.tolist())} == pairs_of((gaps <= gaps.sort().values[:, 2:3]) & gaps.isfinite())
    inside = compiled(radius)(x, y, 0.2, batch_x, batch_y, 4)
    assert {*map(tuple, inside.T.tolist())} == pairs_of((gaps < 0.2) & ((gaps < 0.2).cumsum(1) <= 4))
    assert (near[0].diff() >= 0).all() and (inside[0].diff() >= 0).all()


def test_graphs_point_at_the_asking_point_and_have_no_loops():
    assert knn_graph(LINE[:4], 1).tolist() == [[1, 0, 1, 2], [0, 1, 2, 3]]
    assert radius_graph(LINE[:4], 4.5, max_num_neighbors=1, flow="target_to_source").tolist() == [
        [0, 1, 2, 3],
        [1, 0, 1, 2],
    ]
    assert nearest(LINE[:4], LINE[4:]).tolist() == [0, 0, 1, 1]
    assert grid_cluster(torch.tensor([[0.0, 0], [11, 9], [2, 8]]), torch.tensor([5.0, 5])).tolist() == [0, 5, 3]
