"""Which backend serves which of PyTorch's devices."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from any3d.runtime.backend import Backend
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.cuda import CudaBackend
from any3d.runtime.hip import HipBackend


class _Backends(dict[torch.device, Backend]):
    def __init__(self) -> None:
        self.dependants: weakref.WeakSet[Any] = weakref.WeakSet()
        """Caches that are keyed by device, and so must be cleared when a device gets another backend."""

    def __setitem__(self, device: torch.device, backend: Backend) -> None:
        super().__setitem__(device, backend)
        for cache in self.dependants:
            cache.cache_clear()

    def __missing__(self, device: torch.device) -> Backend:
        return self.setdefault(device, _create(device))


backends = _Backends()
"""Each is made on first use. A key is a tensor's device, so a GPU comes with its index."""


@contextlib.contextmanager
def serving(device: torch.device, backend: Backend) -> Iterator[None]:
    """Send the kernels for tensors on `device` to another backend, such as an emulator."""
    previous, backends[device] = backends[device], backend
    try:
        yield
    finally:
        backends[device] = previous


def _create(device: torch.device) -> Backend:
    if device.type == "cpu":
        wave = os.environ.get("ANY3D_CPU_WAVE", "")
        if wave not in ("", "32", "64"):
            raise ValueError(f"ANY3D_CPU_WAVE must be 32, 64 or unset, got {wave!r}")
        return CpuBackend(int(wave) if wave else None, os.environ.get("ANY3D_CPU_ORDER") or "0")
    if device.type == "cuda":  # PyTorch's ROCm builds call AMD GPUs "cuda" too
        # The public torch.cuda.current_stream costs more than the rest of a launch; torch.compile uses this one too.
        current_stream = torch._C._cuda_getCurrentRawStream
        return (HipBackend if torch.version.hip else CudaBackend)(device.index, current_stream)
    raise ValueError(f"any3d runs on 'cpu' and 'cuda' (NVIDIA or AMD) devices, got a tensor on '{device}'")
