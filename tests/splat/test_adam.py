import copy

import pytest
import torch

from any3d import splat

SHAPES = [(70, 3), (70,), (70, 0, 3), (70, 15, 3), (70, 4), (70, 1, 3), (70, 5), (70, 2)]


def groups_on(device, dtype=torch.float32):
    torch.manual_seed(1)
    return [
        {"params": [torch.randn(shape).to(device, dtype).requires_grad_()], "lr": 0.01 * n}
        for n, shape in enumerate(SHAPES, 1)
    ]


def params_of(optimiser):
    return [group["params"][0] for group in optimiser.param_groups]


def test_it_follows_pytorchs_adam_with_a_schedule_across_a_checkpoint(device):
    ours, theirs = (
        splat.Adam(groups_on(device), decay=0.9),
        torch.optim.Adam(groups_on("cpu", torch.float64), eps=1e-15),
    )
    schedule = torch.optim.lr_scheduler.ExponentialLR(theirs, 0.9)
    for _ in range(5):
        for got, want in zip(params_of(ours), params_of(theirs), strict=True):
            want.grad = torch.randn_like(want)
            got.grad = want.grad.to(got)
        ours.step(), theirs.step(), schedule.step()
        saved, ours = copy.deepcopy(ours.state_dict()), splat.Adam([{"params": [each]} for each in params_of(ours)])
        ours.load_state_dict(saved)
    torch.testing.assert_close([each.cpu() for each in params_of(ours)], [each.float() for each in params_of(theirs)])


def test_rows_that_are_not_visible_keep_their_values_and_moments(device):
    optimiser, visible = splat.Adam(groups_on(device)), torch.rand(70, device=device) > 0.5
    before = [each.detach().clone() for each in params_of(optimiser)]
    for each in params_of(optimiser):
        each.grad = torch.ones_like(each)
    optimiser.step(visible=visible)
    for group, new, old in zip(optimiser.param_groups, params_of(optimiser), before, strict=True):
        torch.testing.assert_close(new[visible], old[visible] - group["lr"])
        assert torch.equal(new[~visible], old[~visible]) and not optimiser.state[new]["exp_avg"][~visible].any()
    with pytest.raises(ValueError, match=r"visible.*\[70\]"):
        optimiser.step(visible=visible[1:])


def test_a_strided_parameter_is_stepped_and_autograd_notices():
    param = torch.zeros(4, 6).T.requires_grad_()
    plain = torch.zeros(3, requires_grad=True)
    stale, param.grad, plain.grad = (plain * plain).sum(), torch.ones(6, 4), torch.ones(3)
    splat.Adam([param, plain], lr=0.5).step()
    torch.testing.assert_close(param, torch.full((6, 4), -0.5))
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()
