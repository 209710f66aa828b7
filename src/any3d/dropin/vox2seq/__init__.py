"""TRELLIS's vox2seq, over `any3d.sparse`. A code has 10 bits for each axis."""

from collections.abc import Sequence

from torch import Tensor

from any3d import sparse
from any3d.op.arguments import shape_error

_BITS = 10


def encode(coords: Tensor, permute: Sequence[int] = (0, 1, 2), mode: str = "z_order") -> Tensor:
    if coords.ndim != 2 or coords.shape[1] != 3:
        raise shape_error("encode", "coords", "[N, 3]", coords)
    return sparse.encode_curve(coords.int()[:, list(permute)], _BITS, mode).int()


def decode(code: Tensor, permute: Sequence[int] = (0, 1, 2), mode: str = "z_order") -> Tensor:
    return sparse.decode_curve(code, _BITS, mode)[..., [list(permute).index(axis) for axis in range(3)]]
