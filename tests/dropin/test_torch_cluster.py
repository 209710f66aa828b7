import pytest
import torch
from torch_cluster import fps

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
