import pytest
import torch

from any3d import sparse
from any3d.sparse import twins
from any3d.sparse.twins import random_indices


@pytest.mark.parametrize("bad", [[0, 4, 0], [0, 0, -1], [2, 0, 0], [-1, 0, 0], [0, 2**32, 0]])
def test_the_first_row_outside_the_grid_is_named(bad, device):
    indices = torch.tensor([[0, 1, 1], [1, 3, 4], bad, [0, 9, 9]], device=device)
    with pytest.raises(ValueError, match=rf"batch of 2 and a grid of \[4, 5\], got \[{bad[0]}, {bad[1]}, .* in row 2"):
        sparse.Sites(indices, (4, 5), 2)


def test_the_corners_of_a_grid_of_2_to_the_62_cells(device):
    shape, corner = (2**31 - 1, 2**30), random_indices(30, (4, 5))
    far = corner + torch.tensor([0, shape[0] - 4, shape[1] - 5]).int()
    indices = torch.cat([corner, far])
    sites = sparse.Sites(indices.to(device), shape, 2)
    for neighbours in (sparse.submanifold(sites, 3), sparse.strided(sites, 3, 2, 1)):
        linked = twins.links(indices, neighbours.target.indices.cpu(), neighbours.window)
        assert linked.any((0, 1)).all()
        assert torch.equal(neighbours.table().cpu().long(), linked.int().argmax(2).where(linked.any(2), -1))


def test_a_window_does_not_wrap_around_an_edge_or_into_the_next_item(device):
    sites = sparse.Sites(torch.tensor([[0, 0, 3], [0, 1, 0], [0, 3, 3], [1, 0, 0]], device=device), (4, 4), 2)
    assert (sparse.submanifold(sites, 3).table() >= 0).sum(0).tolist() == [1, 1, 1, 1]


def test_sites_keep_their_own_copy():
    indices = random_indices(20, (4, 4))
    sites = sparse.Sites(indices, (4, 4), 2)
    assert sites.matches(indices.long(), [4, 4], 2) and not sites.matches(indices, [4, 5], 2)
    indices.data[3, 0] ^= 1
    assert not sites.matches(indices, [4, 4], 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda i: sparse.Sites(i.float(), (4, 4), 2), TypeError, "indices must be int32 or int64"),
        (lambda i: sparse.Sites(i, (4, 4, 4), 2), ValueError, r"indices must have shape \[N, 4\]"),
        (lambda i: sparse.Sites(i, (4,) * 5, 2), ValueError, "1 to 4 axes"),
        (lambda i: sparse.Sites(i, (2**31 - 1,) * 2, 4), ValueError, "number of cells"),
        (lambda i: sparse.strided(sparse.Sites(i, (4, 4), 2), 3, 0), ValueError, "stride must be .* at least 1"),
        (lambda i: sparse.submanifold(sparse.Sites(i, (4, 4), 2), (3,) * 3), ValueError, "kernel_size .* or 2 of them"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(random_indices(5, (4, 4)))
