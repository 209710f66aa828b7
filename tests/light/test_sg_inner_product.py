import math

import pytest
import torch

from any3d import geometry
from any3d.checking import worst_twin_error
from any3d.geometry import Lobes, twins
from any3d.light.twins import random_lobes


def error(lobes, lights, device):
    ops = [lambda *x, ops=ops: ops.sg_inner_product(Lobes(*x[:3]), Lobes(*x[3:])) for ops in (geometry, twins)]
    return worst_twin_error(*ops, [each.to(device) for each in (*lobes, *lights)])


def test_it_is_the_integral_over_the_sphere(device):
    lobes, lights, count = random_lobes(5), random_lobes(3), 20_000
    z, turn = 1 - (2 * torch.arange(count) + 1) / count, torch.arange(count).double() * math.pi * (3 - math.sqrt(5))
    points = torch.stack([(1 - z**2).sqrt() * turn.cos(), (1 - z**2).sqrt() * turn.sin(), z], 1).float()
    own, light = (
        (each.sharpness * (points @ each.direction.T - 1)).exp()[..., None] * each.amplitude for each in (lobes, lights)
    )
    got = geometry.sg_inner_product(*(Lobes(*(x.to(device) for x in each)) for each in (lobes, lights)))
    torch.testing.assert_close(
        got.cpu(), 4 * math.pi * (own * light.sum(1, keepdim=True)).mean(0), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("counts", [(1100, 3), (3, 1100)])
def test_values_and_gradients_equal_the_twins(counts, device):
    assert error(*map(random_lobes, counts), device) < 1e-5


@pytest.mark.parametrize("gap", [1e-3, 0.24, 0.26])
def test_lobes_that_nearly_cancel(gap, device):
    amplitude, direction, sharpness = lobe = random_lobes(1)
    assert error(lobe, (amplitude, -direction, sharpness + gap), device) < 1e-4


def test_no_lights_give_darkness(device):
    lobes, lights = ([each.to(device).requires_grad_() for each in random_lobes(count)] for count in (4, 0))
    out = geometry.sg_inner_product(Lobes(*lobes), Lobes(*lights))
    out.sum().backward()
    assert not out.any() and not lobes[1].grad.any()
