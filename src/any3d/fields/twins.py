"""The hash encoding in plain PyTorch."""

import functools
import itertools
import operator

import torch
from torch import Tensor

from any3d.fields.hash_grid import HashGrid, HashGridGradients, Levels, layout
from any3d.op.cases import Sample, case

_PRIMES = 1, 2654435761, 805459861, 3674653429
_LEVELS = Levels(3, 4, 3, 1.7, 200)


def hash_grid(points: Tensor, table: Tensor, levels: Levels, is_smooth: bool = False) -> Tensor:
    encoded = []
    for start, rows, side, scale in layout(levels):
        places = points * scale + 0.5
        shares = places - places.floor()
        shares = shares * shares * (3 - 2 * shares) if is_smooth else shares
        total = table.new_zeros(())
        for corner in map(torch.tensor, itertools.product((0, 1), repeat=levels.dims)):
            at = (places.floor().long() + corner).unbind(-1)
            hashed = functools.reduce(operator.xor, map(operator.mul, at, _PRIMES))
            row = (sum(each * side**axis for axis, each in enumerate(at)) if side else hashed) % 2**32 % rows
            total = total + shares.where(corner == 1, 1 - shares).prod(-1, keepdim=True) * table[start + row]
        encoded.append(total)
    return torch.cat(encoded, -1)


def _arguments() -> dict[str, object]:
    return {
        "points": torch.rand(70, 3),
        "table": torch.randn(_LEVELS.rows(), 2),
        **_LEVELS._asdict(),
        "is_smooth": True,
    }


@case(HashGrid)
def _case() -> Sample:
    return Sample(_arguments(), lambda points, table: hash_grid(points, table, _LEVELS, True))


@case(HashGridGradients)
def _gradients_case() -> Sample:
    def twin(points: Tensor, table: Tensor, pulls: Tensor) -> tuple[Tensor, ...]:
        return torch.func.vjp(lambda *both: hash_grid(both[0], both[1], _LEVELS, True), points, table)[1](pulls)

    return Sample(_arguments() | {"pulls": torch.randn(70, 8)}, twin)
