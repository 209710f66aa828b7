"""Places along a curve, with the item of the batch in the bits above them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from any3d import sparse
from any3d.op.arguments import shape_error

from ._grid import as_indices, read_shape


def _bits(op: str, shape: Sequence[int]) -> tuple[int, int]:
    """For each axis, and in all."""
    sizes, batch = read_shape(op, shape)
    bits = (max(sizes) - 1).bit_length()
    if (total := 3 * bits + (batch - 1).bit_length()) > 64:
        raise ValueError(f"{op}: a code has at most 64 bits, got a shape of {tuple(shape)}, which needs {total}")
    return bits, total


def encode_seq(coords: Tensor, shape: Sequence[int], mode: str = "z_order") -> Tensor:
    if coords.ndim != 2 or coords.shape[1] != 4:
        raise shape_error("encode_seq", "coords", "[N, 4]", coords)
    bits, total = _bits("encode_seq", shape)
    codes = sparse.encode_curve(as_indices(coords)[:, 1:], bits, mode) | coords[:, 0].long() << 3 * bits
    return codes.int() if total <= 32 else codes


def decode_seq(code: Tensor, shape: Sequence[int], mode: str = "z_order") -> Tensor:
    bits, total = _bits("decode_seq", shape)
    items = (code.long() >> 3 * bits) & ((1 << total - 3 * bits) - 1)  # the highest bit may have become a sign
    return torch.cat([items.int()[:, None], sparse.decode_curve(code, bits, mode)], 1)
