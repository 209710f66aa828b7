"""Sums of floats that do not depend on the order of the threads, for `torch.use_deterministic_algorithms`.

Integers add up to the same in any order. So a kernel with `FloatSum` pointers runs twice: once to find the exponent of
each sum's largest term, and once to add the terms as multiples of 2^-30 of that power of two.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d.runtime.signature import Signature

_FLOATS_PER_SUM = 4
_NOT_FINITE = 255
_UNIT_SHIFT = 1023 - 127 - 30  # from a float's exponent to that of the unit, as a double stores it


def launch_ordered(signature: Signature, launch: Callable[..., None], threads: int, *arguments: Any) -> None:
    """`launch` is that of the kernel as compiled with ORDERED_SUMS. A term that is not finite makes its sum NaN."""
    first, second, sums = list(arguments), list(arguments), []
    for place, (parameter, value) in enumerate(zip(signature.parameters, arguments, strict=True)):
        if parameter.is_sum and value is not None:
            first[place] = second[place] = value.new_zeros(value.numel(), _FLOATS_PER_SUM)
            sums.append((value, first[place].view(torch.int64).unbind(1)))
        elif parameter.is_written and value is not None:
            first[place] = value.clone()  # the kernel may add to it
    if sums:
        launch(threads, *first)
    for _, (totals, _) in sums:
        totals.zero_()
    launch(threads, *second)
    for value, (totals, exponents) in sums:
        value.data.view(-1).add_(_as_floats(totals, exponents))


def _as_floats(totals: Tensor, exponents: Tensor) -> Tensor:
    units = ((exponents + _UNIT_SHIFT) << 52).view(torch.float64)
    return (totals * units).float().masked_fill_(exponents == _NOT_FINITE, torch.nan)
