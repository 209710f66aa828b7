"""How an index is laid over the values."""

from torch import Tensor


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """One axis goes along `dim`. More go along the first axes of `other`."""
    leading = (dim + other.dim() if dim < 0 else dim) if src.dim() == 1 else 0
    return src.reshape([1] * leading + list(src.shape) + [1] * (other.dim() - leading - src.dim())).expand(other.shape)
