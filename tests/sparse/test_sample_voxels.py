import math

import pytest
import torch
from torch.testing import assert_close

from any3d import sparse
from any3d.checking import worst_twin_error
from any3d.sparse import twins


@pytest.mark.parametrize("channels", [1, 7, 8, 18])
def test_any_number_of_channels(channels, device):
    indices = twins.random_indices(60, (4, 5, 3))
    sites, points = sparse.Sites(indices.to(device), (4, 5, 3), 2), 5 * torch.rand(2, 70, 3) - 0.5
    inputs = torch.randn(60, channels, device=device), points.to(device)
    error = worst_twin_error(
        lambda f, p: sparse.sample_voxels(f, sites, p), lambda f, p: twins.sample_voxels(f, p, indices), inputs
    )
    assert error < 1e-4


def test_a_lone_voxel_does_not_fade_and_a_bad_point_reads_zero(device):
    sites = sparse.Sites(torch.tensor([[0, 1, 1, 1]], device=device), (3, 3, 3), 1)
    points = torch.tensor(
        [[[0.6, 2.4, 1], [2.6, 1, 1], [math.nan, 1, 1], [1, -math.inf, 1], [1, 1, 1e30]]], device=device
    )
    got = sparse.sample_voxels(torch.tensor([[5.0]], device=device), sites, points)
    assert_close(got.cpu().flatten(), torch.tensor([5.0, 0, 0, 0, 0]))


@pytest.mark.parametrize("bits", [0, 1, 4])
def test_both_curves_visit_each_cell_once_and_hilberts_never_jumps(bits, device):
    places = torch.arange(8**bits, device=device)
    for curve in "z_order", "hilbert":
        cells = sparse.decode_curve(places, bits, curve)
        assert torch.equal(sparse.encode_curve(cells, bits, curve), places) and cells.max() == 2**bits - 1
        assert torch.equal(twins.encode_curve(cells.cpu(), bits, curve == "hilbert"), places.cpu())
    assert (cells.diff(dim=0).abs().sum(1) == 1).all()
