from torch import Tensor

from any3d.splat import neighbour_distances


def distCUDA2(points: Tensor) -> Tensor:
    """See `any3d.splat.neighbour_distances`."""
    return neighbour_distances(points)
