"""Ordering voxels along a curve that fills space, so that those near in the order are near in space."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, indices, long_indices, op, output
from any3d.op.arguments import choose
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_IS_HILBERT = {"z_order": False, "hilbert": True}
_MOST_BITS = 21


def encode_curve(coords: Tensor, bits: int = 10, curve: str = "z_order") -> Tensor:
    """The place, int64 [...], of each of `coords` [..., 3] along a curve through a cube of side 2^bits.

    Args:
        bits: From 0 to 21. Higher bits of a coordinate are ignored.
        curve: "z_order", which interleaves the bits with x highest, or "hilbert", in Skilling's orientation.
    """
    return EncodeCurve.call(coords, bits, choose("encode_curve", "curve", curve, _IS_HILBERT))


def decode_curve(codes: Tensor, bits: int = 10, curve: str = "z_order") -> Tensor:
    """The coordinates, int32 [..., 3], at the places `codes` [...]. It is the inverse of `encode_curve`."""
    return DecodeCurve.call(codes, bits, choose("decode_curve", "curve", curve, _IS_HILBERT))


class _Curve(Op):
    def measure(self) -> None:
        if not 0 <= self.bits <= _MOST_BITS:
            raise ValueError(f"{self.name}: bits must be from 0 to {_MOST_BITS}, got {self.bits}")

    def plan(self) -> None:
        count = self.n.numel()
        kernel = _KERNELS.kernel(self.name, self.device)
        self.convert = kernel.bind(count, count=count, bits=self.bits, hilbert=self.hilbert)


@op("encode_curve", coords=indices("*n 3"), bits=int, hilbert=bool, returns={"codes": output("*n", torch.int64)})
class EncodeCurve(_Curve):
    def forward(self, coords: Tensor, codes: Tensor) -> None:
        self.convert(coords, codes)


@op("decode_curve", codes=long_indices("*n"), bits=int, hilbert=bool, returns={"coords": output("*n 3", torch.int32)})
class DecodeCurve(_Curve):
    def forward(self, codes: Tensor, coords: Tensor) -> None:
        self.convert(codes, coords)
