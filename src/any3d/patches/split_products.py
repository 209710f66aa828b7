"""Computing PyTorch's tall matrix products in parts, and the probe that shows whether they need it.

The change is made in the dispatcher, just above the device's own kernels. So it covers `linear`, `matmul` and `einsum`
alike, their backward passes, and calls from C++ and from compiled graphs.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.checking import worst_twin_error

TOLERANCE = 1e-3
_LONGEST = 2**16  # the fault is a grid that stops at this many blocks, so a part is safe whatever a block holds
_FAULTY_DTYPES = torch.float32, torch.float64
# Every call passes this key on its way to a backend, and products have no kernel of their own there.
_KEY = "BackendSelect"
_PRODUCTS = "mm", "mm.out", "bmm", "bmm.out"
_SUMS = "addmm", "addmm.out", "addmm_", "baddbmm", "baddbmm.out", "baddbmm_"


def probe(device: torch.device) -> float:
    """The worst error of some tall linear layers, forward and backward."""
    shapes = [(600_000, 16, 24), *([(600_000, 64, 7), (9_500_000, 4, 4)] if device.type == "cuda" else [])]
    return max(
        worst_twin_error(
            F.linear, _linear_in_parts, [torch.rand(rows, inputs).to(device), torch.rand(outputs, inputs).to(device)]
        )
        for rows, inputs, outputs in shapes
    )


def _linear_in_parts(rows: Tensor, weight: Tensor) -> Tensor:
    return torch.cat([part @ weight.T for part in rows.split(_LONGEST)])


def report(device: str) -> None:
    """Print the probe's verdict, for the process that started this one."""
    print("right" if probe(torch.device(device)) <= TOLERANCE else "wrong")


def register() -> torch.library.Library:
    """Products are split for as long as the result lives."""
    library = torch.library.Library("aten", "IMPL")
    for name in (*_PRODUCTS, *_SUMS):
        library.impl(name, _kernel(name), _KEY, with_keyset=True)
    return library


start = functools.cache(register)
"""Split them for the rest of this process."""


def _kernel(name: str) -> Callable[..., Tensor]:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")
    key = getattr(torch._C.DispatchKey, _KEY)

    def run(keys: Any, *tensors: Tensor, **options: Any) -> Tensor:
        left, right = tensors[-2:]
        if not _needs_parts(left, right, 3 if packet.startswith("b") else 2):
            return op.redispatch(keys.remove(key), *tensors, **options)
        result = left.new_empty(*left.shape[:-1], right.shape[-1])
        _multiply(left, right, result)
        if name in _SUMS:
            result.mul_(options.get("alpha", 1))
            if beta := options.get("beta", 1):  # with 0, PyTorch ignores the addend even where it is NaN
                result.add_(tensors[0], alpha=beta)
        target = tensors[0] if name.endswith("_") else options.get("out")
        return result if target is None else target.resize_(result.shape).copy_(result)

    return run


def _needs_parts(left: Tensor, right: Tensor, dimensions: int) -> bool:
    """Arguments that do not fit each other go on to PyTorch, which has the right error for them."""
    return (
        left.dtype in _FAULTY_DTYPES
        and left.dim() == right.dim() == dimensions
        and left.layout == right.layout == torch.strided
        and max(*left.shape[-2:], right.shape[-1]) > _LONGEST
        and (left.shape[:-2], left.shape[-1]) == (right.shape[:-2], right.shape[-2])
        and not left.is_meta
    )


def _multiply(left: Tensor, right: Tensor, out: Tensor) -> None:
    if left.shape[-2] > _LONGEST:
        for rows, place in zip(left.split(_LONGEST, -2), out.split(_LONGEST, -2), strict=True):
            _multiply(rows, right, place)
    elif right.shape[-1] > _LONGEST:
        for columns, place in zip(right.split(_LONGEST, -1), out.split(_LONGEST, -1), strict=True):
            _multiply(left, columns, place)
    elif left.shape[-1] > _LONGEST:
        term = torch.empty_like(out.zero_())
        for columns, rows in zip(left.split(_LONGEST, -1), right.split(_LONGEST, -2), strict=True):
            _multiply(columns, rows, term)
            out.add_(term)
    else:
        (torch.mm if out.dim() == 2 else torch.bmm)(left, right, out=out)
