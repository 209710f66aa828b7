"""Turning a kernel's signature into the Python function that checks its arguments, packs them and launches it.

The function is generated as straight-line code, because small scenes are bound by what a launch costs the host.
"""

import ctypes
import struct
import threading
from collections.abc import Callable
from typing import Any

import torch

from any3d.errors import LaunchError
from any3d.runtime.backend import Launcher
from any3d.runtime.signature import Signature

_FUNCTION = """\
def call(threads, *arguments):
    if {has_sums} and is_deterministic():
        return ordered(threads, *arguments)
    try:
        [{names}] = arguments
{tensors}
        packed, pointers = buffer.parts
        pack_into(packed, 0, {names})
    except (AttributeError, TypeError, ValueError, OverflowError, PackingError):
        signature.check(arguments, device)  # the slow way, which finds the argument at fault
        raise
    if 0 < threads <= {row_threads}:
        launch((threads + {block} - 1) // {block}, 1, pointers)
    elif threads:
        launch(*fold(threads), pointers)

def call_unchecked(threads, {names}):
    if {has_sums}:
        return call(threads, {names})
    packed, pointers = buffer.parts
    pack_into(packed, 0, {values})
    if 0 < threads <= {row_threads}:
        launch((threads + {block} - 1) // {block}, 1, pointers)
    elif threads:
        launch(*fold(threads), pointers)
"""
_TENSOR = """\
        if a{i} is None:
            a{i} = 0
        elif a{i}.dtype not in dtypes[{i}] or a{i}.{elsewhere} or not a{i}.is_contiguous():
            raise ValueError
        elif (a{i} := a{i}.data_ptr()) % {alignment}:
            raise ValueError
"""


class _ArgumentBuffer(threading.local):
    """A kernel's packed arguments, and the array of pointers into them that every backend takes."""

    def __init__(self, offsets: list[int]) -> None:
        packed = (ctypes.c_uint64 * len(offsets))()
        self.parts = packed, (ctypes.c_void_p * len(offsets))(*(ctypes.addressof(packed) + at for at in offsets))


def bind(
    signature: Signature,
    launch: Launcher,
    device: torch.device,
    block: int,
    max_grid: tuple[int, int],
    ordered: Callable[..., None] | None = None,
) -> tuple[Callable[..., None], Callable[..., None]]:
    """The launch that checks its arguments, and the one that trusts them.

    Under PyTorch's deterministic algorithms both hand over to `ordered`, if there is one.
    """
    max_width, max_height = max_grid

    def fold(threads: int) -> tuple[int, int]:
        """A grid of several rows, for more blocks than one row holds. `block_index()` unfolds it."""
        limit = max_width * max_height * block
        if not 0 <= threads <= limit:
            raise LaunchError(f"kernel {signature.name}: a launch takes 0 to {limit} threads, got {threads}")
        height = -(-threads // (block * max_width))
        return -(-threads // (block * height)), height

    elsewhere = "is_cpu is False" if device.type == "cpu" else f"get_device() != {device.index}"
    parameters = signature.parameters
    code = _FUNCTION.format(
        names=", ".join(f"a{i}" for i in range(len(parameters))),
        values=", ".join(
            f"0 if a{i} is None else a{i}.data_ptr()" if p.dtypes else f"a{i}" for i, p in enumerate(parameters)
        ),
        tensors="".join(
            _TENSOR.format(i=i, elsewhere=elsewhere, alignment=p.alignment)
            for i, p in enumerate(parameters)
            if p.dtypes
        ),
        row_threads=max_width * block,
        block=block,
        has_sums=ordered is not None,
    )
    scope: dict[str, Any] = {
        "signature": signature,
        "device": device,
        "dtypes": [frozenset(parameter.dtypes) for parameter in parameters],
        "buffer": _ArgumentBuffer(signature.offsets),
        "pack_into": struct.Struct(signature.format).pack_into,
        "PackingError": struct.error,
        "launch": launch,
        "fold": fold,
        "is_deterministic": torch.are_deterministic_algorithms_enabled,
        "ordered": ordered,
    }
    exec(compile(code, f"<launch of {signature.name}>", "exec"), scope)
    return scope["call"], scope["call_unchecked"]
