"""Tensors for kernels to read and write. All memory comes from PyTorch's allocator."""

import torch
from torch import Tensor

from any3d.runtime.devices import backends

_WIDEST_ACCESS = 16


def empty(*shape: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Uninitialised memory. The checking mode sets every bit, which reads as NaN or -1."""
    tensor = torch.empty(size=shape, dtype=dtype, device=device)
    if backends[device].poisons:
        tensor.view(-1).view(torch.uint8).fill_(0xFF)
    return tensor


def aligned(tensor: Tensor) -> Tensor:
    """`tensor` itself if it is contiguous and aligned for vector loads, or else a copy that is."""
    if tensor.is_contiguous() and not tensor.data_ptr() % _WIDEST_ACCESS:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A CPU tensor on `device`. It goes through pinned memory, since any other copy waits for the GPU's queue."""
    if device.type == "cpu":
        return tensor
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)
