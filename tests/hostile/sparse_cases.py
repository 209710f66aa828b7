import math

import pytest
import torch

from any3d import sparse
from hostile import values
from hostile.values import INT_MAX, INT_MIN, backward, extent, flip, noise, pick, size, some


def _cells():
    """Rows, many of them on one cell, in the corners of a grid that may be as large as is allowed."""
    shape = [extent(6) for _ in range(extent(4))]
    shape[pick(0, -1)] = pick(5, 5, INT_MAX)
    limits = torch.tensor([pick(1, 3, 2**20), *shape])
    rows = torch.randint(4, (size(90), len(limits))) % limits
    return torch.where(torch.rand(rows.shape) < 0.3, limits - 1 - rows, rows), shape, int(limits[0])


def _neighbours(sites):
    def each_axis(*choices):
        return [pick(*choices) for _ in sites.shape]

    kernel, dilation = each_axis(1, 2, 3), each_axis(*[1] * 6, 2, 3, INT_MAX)
    window = kernel, each_axis(*[1, 2] * 4, 3, INT_MAX), each_axis(*[0, 1] * 4, 2, INT_MAX), dilation
    neighbours = pick(
        lambda: sparse.submanifold(sites, kernel, dilation),
        lambda: sparse.strided(sites, *window),
        lambda: sparse.transposed(sites, *window, pick(None, sites.shape)),
    )()
    return neighbours.reversed() if flip() else neighbours


def _use(neighbours):
    rows, (inputs, outputs) = neighbours.source.count, (size(20), size(20))
    table = neighbours.table()
    assert ((table >= -1) & (table < rows)).all()
    neighbours.forward.tiles(pick(64, 128))  # as a GPU's convolution asks for them
    weight = noise(outputs, *neighbours.window.size, inputs)
    backward(sparse.convolve(noise(rows, inputs), weight, neighbours, pick(None, noise(outputs))))
    backward(pick(sparse.max_pool, sparse.average_pool)(noise(rows, inputs), neighbours))


def sites_refuse_rows_outside():
    rows, shape, batch = _cells()
    limits, bad = (batch, *shape), some(*rows.shape)
    spoilt = torch.where(bad, torch.stack([values.outside((len(rows),), limit) for limit in limits], 1), rows)
    bad = ((spoilt < 0) | (spoilt >= torch.tensor(limits))).any(1)
    if bad.any():
        with pytest.raises(ValueError, match=f"in row {int(bad.nonzero()[0])}$"):
            sparse.Sites(spoilt, shape, batch)
    else:
        assert sparse.Sites(spoilt, shape, batch).has_duplicates == (len(set(map(tuple, spoilt.tolist()))) < len(rows))


def sites_match_only_their_own_rows():
    rows, *grid = _cells()
    others = values.indices(rows[: pick(None, None, size(90))], 4)
    assert sparse.Sites(rows, *grid).matches(others, *grid) == torch.equal(rows, others.long())


def convolve_and_pool():
    _use(_neighbours(sparse.Sites(*_cells())))


def convolve_on_edited_sites():
    """`indices` is public, and a map is only worked out when it is first used."""
    sites = sparse.Sites(*_cells())
    edited = sites.indices[:, : pick(1, None)]
    edited.copy_(values.indices(edited + pick(0, torch.arange(len(edited))[:, None]), 9).clamp(INT_MIN, INT_MAX))
    _use(_neighbours(sites))


def voxelize_leaves_out_bad_points():
    shape, points = [extent(6) for _ in range(3)], noise(size(90), 4).detach()
    voxels = sparse.voxelize(points, [-2] * 3, [1] * 3, shape, size(math.prod(shape)), size(4))
    assert (voxels.voxel_of_point[~points[:, :3].isfinite().all(1)] == -1).all()
    assert ((voxels.cells >= 0) & (voxels.cells < torch.tensor(shape))).all()
