import pytest
import torch

from any3d import sparse


@pytest.mark.parametrize(("count", "max_voxels"), [(400, 1000), (400, 20), (0, 5)])
def test_it_agrees_with_taking_the_points_one_by_one(count, max_voxels, fast_device):
    points = torch.rand(count, 4) * 5 - 1.5
    points[::37, 1] = torch.nan
    members, ids = {}, []
    for point in points:
        place = ((point[:3] + 1) / torch.tensor([1, 0.5, 2])).floor()
        cell, inside = tuple(place.tolist()), ((place >= 0) & (place < torch.tensor([4, 6, 2]))).all()
        if inside and (cell in members or len(members) < max_voxels):
            members.setdefault(cell, []).append(point)
        ids.append(list(members).index(cell) if cell in members else -1)

    got = sparse.voxelize(points.to(fast_device), [-1] * 3, [1, 0.5, 2], [4, 6, 2], max_voxels, 3)
    assert got.voxel_of_point.tolist() == ids and got.cells.tolist() == [list(cell) for cell in members]
    assert got.counts.tolist() == [min(len(each), 3) for each in members.values()]
    padded = [(each + [torch.zeros(4)] * 3)[:3] for each in members.values()]
    assert got.points.tolist() == [torch.stack(each).tolist() for each in padded]
