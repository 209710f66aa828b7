import pytest
import torch

from any3d.checking import relative_error
from any3d.fields import Levels, hash_grid, twins


@pytest.mark.parametrize(("dims", "features", "is_hashed"), [(1, 1, True), (2, 4, False), (3, 2, True), (4, 8, True)])
@pytest.mark.parametrize("interpolation", ["linear", "smoothstep"])
def test_a_loss_on_the_gradient_trains_the_table_and_the_points(dims, features, is_hashed, interpolation, fast_device):
    levels = Levels(dims, 3, 3, 1.6, 40, is_hashed)
    inputs = torch.rand(5, 9, dims), torch.randn(levels.rows(), features)

    def derivatives(encode, *values):
        points, table = (each.requires_grad_() for each in values)
        (slopes,) = torch.autograd.grad((encoded := encode(points, table)).sin().sum(), points, create_graph=True)
        return encoded, slopes, *torch.autograd.grad(slopes.square().sum(), (points, table))

    want = derivatives(
        lambda *both: twins.hash_grid(*both, levels, interpolation != "linear"), *(x.double() for x in inputs)
    )
    got = derivatives(lambda *both: hash_grid(*both, levels, interpolation), *(x.to(fast_device) for x in inputs))
    assert max(map(relative_error, got, want)) < 1e-4


def test_a_point_that_is_not_finite_gets_zeros(device):
    levels, points = Levels(2, 2, 4), torch.tensor([[0.5, torch.nan], [torch.inf, 0], [0.5, 0.5]], device=device)
    table = torch.ones(levels.rows(), 2, device=device, requires_grad=True)
    (encoded := hash_grid(points, table, levels)).sum().backward()
    assert encoded.tolist() == [[0] * 4, [0] * 4, [1] * 4] and table.grad.sum() == 4


def test_a_table_of_another_size_is_refused():
    with pytest.raises(ValueError, match=r"table.*\[16, 1 to 8\]"):
        hash_grid(torch.rand(3, 2), torch.rand(17, 2), Levels(2, 1, 4))
