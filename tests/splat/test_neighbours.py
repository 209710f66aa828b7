import pytest
import torch
from simple_knn._C import distCUDA2

CLOUDS = {
    "uniform": lambda n: torch.rand(n, 3),
    "tight clusters and outliers": lambda n: torch.randn(n, 3) * 10.0 ** torch.randint(-9, 6, (n, 1)),
    "duplicates": lambda n: torch.randint(6, (n, 3)).float(),
    "all equal": lambda n: torch.ones(n, 3),
    "a line": lambda n: torch.rand(n, 1) * torch.tensor([1.0, 2, 0]),
}


def brute_force(points, queries):
    squared = (queries[:, None].double() - points.double()).square().sum(-1)
    return squared.topk(min(4, len(points)), largest=False).values[:, 1:].mean(1).nan_to_num().float()


@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 32, 33, 1025])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_is_exact(cloud, count, device):
    points = CLOUDS[cloud](count)
    torch.testing.assert_close(distCUDA2(points.to(device)).cpu(), brute_force(points, points), rtol=1e-5, atol=0)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_is_exact_on_a_large_cloud(cloud, fast_device):
    points = CLOUDS[cloud](200_000)
    got = distCUDA2(points.to(fast_device))[:50].cpu()
    torch.testing.assert_close(got, brute_force(points, points[:50]), rtol=1e-5, atol=0)


def test_a_point_that_is_not_finite_is_named():
    with pytest.raises(ValueError, match=r"points must be finite, got \[0.0, nan, 0.0\] in row 1"):
        distCUDA2(torch.tensor([[0.0, 0, 0], [0, float("nan"), 0]]))
