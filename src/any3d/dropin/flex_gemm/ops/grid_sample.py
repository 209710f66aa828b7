"""Sampling sparse voxels."""

from collections.abc import Sequence

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from any3d import sparse
from any3d.op import untraced
from any3d.op.arguments import ALL_FLOATS, check_tensor

from ._grid import as_indices, read_shape

# A video samples the same features a thousand times, with a new copy of the coordinates each time. The table is kept
# for as long as those features live, and its coordinates are compared before each use.
_tables = WeakIdKeyDictionary()


def set_hashmap_ratio(ratio: float) -> None:
    """Our tables size themselves."""


@untraced
def grid_sample_3d(
    feats: Tensor, coords: Tensor, shape: Sequence[int], grid: Tensor, mode: str = "trilinear"
) -> Tensor:
    check_tensor("grid_sample_3d", "feats", feats, None, ALL_FLOATS)
    check_tensor("grid_sample_3d", "grid", grid, feats.device, ALL_FLOATS)
    arguments = as_indices(coords), *read_shape("grid_sample_3d", shape)
    sites = _tables.get(feats)
    while sites is None or not sites.matches(*arguments):  # a new table too, so that one call compiles everything
        _tables[feats] = sites = sparse.Sites(*arguments)
    points = grid.detach().float()
    if mode == "nearest":
        points = points.trunc()  # so that a point just before the grid reads the first voxel, as in the original
    return sparse.sample_voxels(feats.float(), sites, points, mode).to(feats.dtype)


grid_sample_3d_torch = grid_sample_3d


class GridSample3dFunction:
    apply = staticmethod(grid_sample_3d)
