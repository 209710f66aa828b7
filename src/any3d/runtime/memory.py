"""Tensors for kernels to read and write. All memory comes from PyTorch's allocator."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.runtime import host
from any3d.runtime.devices import backends
from any3d.runtime.program import Program

_PROGRAM = Program(Path(__file__).with_name("clear.hip"))
WIDEST_ACCESS = 16
_WORTH_HUGE_PAGES = 4 * 2**20


def empty(*shape: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Uninitialised memory. The checking mode sets every bit, which reads as NaN or -1."""
    tensor = torch.empty(size=shape, dtype=dtype, device=device)
    return _prepared(tensor, device) if backends[device].poisons or tensor.is_cpu else tensor


def empty_like(like: Tensor, device: torch.device) -> Tensor:
    """`empty` for a contiguous tensor's shape, at half the cost to the host. The caller has its device at hand."""
    tensor = torch.empty_like(like)
    return _prepared(tensor, device) if backends[device].poisons or tensor.is_cpu else tensor


def _prepared(tensor: Tensor, device: torch.device) -> Tensor:
    if tensor.nbytes >= _WORTH_HUGE_PAGES:  # faulting in small pages takes longer than most kernels
        host.ask_for_huge_pages(tensor.data_ptr(), tensor.nbytes)
    if backends[device].poisons:
        tensor.view(-1).view(torch.uint8).fill_(0xFF)
    return tensor


def zeros(*shape: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Our launch costs the host less than the one behind `torch.zeros`."""
    tensor = empty(*shape, device=device, dtype=dtype)
    words, odd_bytes = divmod(tensor.nbytes, 4)
    if odd_bytes:
        return tensor.zero_()
    _PROGRAM.kernel("clear", device).launch_unchecked((words + 3) // 4, tensor, words)
    return tensor


def allocator(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, zeroed: bool | int = False
) -> Callable[[], Tensor]:
    """`empty` or `zeros` of one shape, with all that can be worked out beforehand done.

    `zeroed` may also be a number of elements at the start, which then are the only ones to be cleared.
    """
    if backends[device].poisons or device.type == "cpu":
        allocate = functools.partial(empty, *shape, device=device, dtype=dtype)
    else:
        strides = contiguous_strides(shape)  # with them given, the call costs the host a tenth less
        allocate = functools.partial(torch.empty_strided, tuple(shape), strides, dtype=dtype, device=device)
    if not zeroed:
        return allocate
    size = (math.prod(shape) if zeroed is True else zeroed) * dtype.itemsize
    if size % 4:
        return lambda: allocate().zero_()
    clear = _PROGRAM.kernel("clear", device).bind((size + 15) // 16, words=size // 4)

    def allocate_cleared() -> Tensor:
        clear(tensor := allocate())
        return tensor

    return allocate_cleared


def aligned(tensor: Tensor) -> Tensor:
    """`tensor` itself if it is contiguous and aligned for vector loads, or else a copy that is."""
    if tensor.is_contiguous() and not tensor.data_ptr() % WIDEST_ACCESS and not tensor.is_neg():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A CPU tensor on `device`. It goes through pinned memory, since any other copy waits for the GPU's queue."""
    if device.type == "cpu":
        return tensor
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)


def start_reading(tensor: Tensor) -> Callable[[], list[Any]]:
    """Queues a copy to the host. The result waits for that alone, and not for what is queued after it."""
    if tensor.is_cpu:
        return tensor.tolist
    copy, done = tensor.to("cpu", non_blocking=True), torch.cuda.current_stream(tensor.device).record_event()

    def finish() -> list[Any]:
        done.synchronize()
        return copy.tolist()

    return finish


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1]
    for size in shape[:0:-1]:
        strides.insert(0, strides[0] * max(size, 1))
    return tuple(strides[: len(shape)])
