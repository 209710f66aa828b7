import pytest
import torch

from any3d import sparse
from any3d.checking import worst_twin_error
from any3d.sparse import twins
from any3d.sparse.twins import random_indices


@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1), (3, 1, 0)], ids=str)
@pytest.mark.parametrize("op", ["max_pool", "average_pool"])
def test_a_pool_agrees_with_its_twin(op, window, device):
    indices = random_indices(200, (6, 7, 8))
    neighbours = sparse.strided(sparse.Sites(indices.to(device), (6, 7, 8), 2), *window)
    linked = twins.links(indices, neighbours.target.indices.cpu(), neighbours.window)
    ours, twin = getattr(sparse, op), getattr(twins, op)
    features = torch.randn(200, 5).to(device)
    assert worst_twin_error(lambda x: ours(x, neighbours), lambda x: twin(x, linked), [features]) < 1e-6


def test_each_tie_gets_the_whole_gradient(fast_device):
    sites = sparse.Sites(torch.tensor([[0, 0], [0, 1], [0, 2]], device=fast_device), [3], 1)
    features = torch.tensor([[2.0], [1], [2]], device=fast_device, dtype=torch.float16, requires_grad=True)
    sparse.max_pool(features, sparse.strided(sites, 3)).sum().backward()
    assert features.grad.tolist() == [[1], [0], [1]]
