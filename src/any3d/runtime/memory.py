"""Tensors for kernels to read and write. All memory comes from PyTorch's allocator."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from any3d.runtime import host, modes
from any3d.runtime.devices import backends
from any3d.runtime.gpu import GpuBackend
from any3d.runtime.program import Program
from any3d.runtime.spares import MOST_AT_ONCE, with_spares

_PROGRAM = Program(Path(__file__).with_name("clear.hip"))
WIDEST_ACCESS = 16
_CODES = {torch.int32: "i", torch.int64: "q"}
_WORTH_HUGE_PAGES = 4 * 2**20

carve: Callable[..., Tensor] = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]
"""`as_strided` for the separate parts of a fresh buffer, which costs the host less. It takes the buffer, tuples of
sizes and strides, and an offset. It checks no bounds, and autograd does not know the result as a view."""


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
    _PROGRAM.kernel("clear", device).launch_unchecked((words + 3) // 4, tensor, *[None] * (MOST_AT_ONCE - 1), words)
    return tensor


def allocator(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, zeroed: bool | int = False
) -> Callable[[], Tensor]:
    """`empty` or `zeros` of one shape, with all that can be worked out beforehand done.

    `zeroed` may also be a number of elements at the start, which then are the only ones to be cleared.
    """
    allocate = _plain_allocator(tuple(shape), dtype, device)
    if not zeroed:
        return allocate
    size = (math.prod(shape) if zeroed is True else zeroed) * dtype.itemsize
    if size % 4:
        return lambda: allocate().zero_()
    clear = _PROGRAM.kernel("clear", device).bind((size + 15) // 16, words=size // 4)
    return with_spares(allocate, clear, math.prod(shape) * dtype.itemsize, backends[device].is_default_stream)


def rows_allocator(row: Sequence[int], dtype: torch.dtype, device: torch.device) -> Callable[[int], Tensor]:
    """`empty` for any number of rows of one shape. The result takes that number."""
    allocate = _plain_allocator((1, *row), dtype, device)
    return lambda rows: allocate((rows, *row))


def _plain_allocator(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Callable[..., Tensor]:
    """It takes the way of `torch.compile`'s own code, past the dispatcher, which costs the host a third as much.

    The result may be given a shape with another first size, on which the strides do not depend.
    """
    is_cpu, poisons, count_modes = device.type == "cpu", backends[device].poisons, modes.count_modes
    direct, strides = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}"), contiguous_strides(shape)
    has_others = not is_cpu and torch.cuda.device_count() > 1

    def allocate(shape: tuple[int, ...] = shape) -> Tensor:
        needs_preparing = poisons or (is_cpu and math.prod(shape) * dtype.itemsize >= _WORTH_HUGE_PAGES)
        if needs_preparing or count_modes() or (has_others and torch.cuda.current_device() != device.index):
            return empty(*shape, device=device, dtype=dtype)
        return direct(shape, strides, dtype)

    return allocate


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


def start_reading(tensor: Tensor, count: int) -> Callable[[], list[int]]:
    """Queues a copy of the last `count` integers of a contiguous tensor to the host, which is 16 bytes at most.

    The result must be called once. It waits for that copy alone, and not for what is queued after it.
    """
    if not isinstance(backend := backends[tensor.device], GpuBackend) or tensor.is_cpu:
        return tensor[-count:].tolist
    size = count * tensor.itemsize
    return backend.start_reading(tensor.data_ptr() + tensor.nbytes - size, size, f"{count}{_CODES[tensor.dtype]}")


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1]
    for size in shape[:0:-1]:
        strides.insert(0, strides[0] * max(size, 1))
    return tuple(strides[: len(shape)])
