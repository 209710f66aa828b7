import torch
from pointnet2_ops import _ext, pointnet2_modules, pointnet2_utils

LINE = torch.tensor([[2.0, 0, 3, 9, 3.5]])[..., None] * torch.tensor([1, 0, 0])


def test_sampling_starts_at_the_first_point_and_passes_over_the_origin(fast_device):
    chosen = _ext.furthest_point_sampling(LINE.to(fast_device), 6)
    assert chosen.dtype == torch.int32 and chosen.tolist() == [[0, 3, 4, 2, 0, 0]]


def test_a_ball_is_open_and_padded_with_its_first_point(fast_device):
    found = pointnet2_utils.ball_query(1.0, 3, LINE.to(fast_device), LINE[:, 2:4].to(fast_device))
    assert found.dtype == torch.int32 and found.tolist() == [[[2, 4, 2], [3, 3, 3]]]


def test_the_backward_functions_are_autograds():
    features, near, weights = (
        torch.randn(2, 4, 7, requires_grad=True),
        torch.randint(7, (2, 5, 3)).int(),
        torch.rand(2, 5, 3),
    )
    mixed, grad = _ext.three_interpolate(features, near, weights), torch.randn(2, 4, 5)
    torch.testing.assert_close(mixed[1, :, 2], features[1][:, near[1, 2]] @ weights[1, 2])
    torch.testing.assert_close(
        _ext.three_interpolate_grad(grad, near, weights, 7), torch.autograd.grad(mixed, features, grad)[0]
    )


def test_the_layers_go_down_and_up_with_the_originals_weights():
    down, up = pointnet2_modules.PointnetSAModule([2, 8], 16, 0.5, 4), pointnet2_modules.PointnetFPModule([10, 5])
    points, features = torch.rand(2, 50, 3), torch.rand(2, 2, 50)
    centres, pooled = down(points, features)
    assert up(points, centres, features, pooled).shape == (2, 5, 50) and pooled.shape == (2, 8, 16)
    assert down.state_dict()["mlps.0.0.weight"].shape == (8, 5, 1, 1) and "mlp.1.running_mean" in up.state_dict()
