import pytest
import torch
import torch_scatter

REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_the_three_forms_reduce_each_group_and_give_zero_for_an_empty_one(reduce, fast_device):
    values = torch.randn(9, 2, device=fast_device, requires_grad=True)
    starts, groups = (torch.tensor(each, device=fast_device) for each in ([0, 4, 4, 9], [0] * 4 + [2] * 5))
    want = torch.stack([REDUCTIONS[reduce](values[:4], 0), 0 * values[0], REDUCTIONS[reduce](values[4:], 0)])
    for got in (
        torch_scatter.scatter(values.flip(0), groups.flip(0), 0, reduce=reduce),
        torch_scatter.segment_coo(values, groups, reduce=reduce),
        torch.jit.script(torch_scatter.segment_csr)(values, starts, reduce=reduce),
    ):
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(x.sum(), values, retain_graph=True) for x in (got, want)))


def test_the_first_of_equal_values_wins_and_an_empty_group_points_past_the_end():
    values = torch.tensor([3.0, 3, -1], requires_grad=True)
    best, places = torch_scatter.scatter_max(values, torch.tensor([0, 0, 2]))
    assert (best.tolist(), places.tolist()) == ([3, 0, -1], [0, 3, 2])
    assert torch.autograd.grad(best.sum(), values)[0].tolist() == [1, 0, 1]


def test_softmax_is_taken_within_each_group():
    got = torch_scatter.scatter_softmax(torch.tensor([1000.0, 5, 1000]), torch.tensor([1, 0, 1]))
    assert got.tolist() == [0.5, 1, 0.5]
