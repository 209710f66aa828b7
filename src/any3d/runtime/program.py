"""A `.hip` file's kernels as Python callables."""

import ctypes
import functools
import os
import struct
import threading
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.runtime.backend import Backend, Launcher
from any3d.runtime.devices import backend_for
from any3d.errors import LaunchError
from any3d.runtime.signature import Signature
from any3d.runtime.source import Defines, Source, read_source


class Program:
    """One source file. Each combination of device and compile-time parameters is compiled on first use."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._variants: dict[tuple[Any, ...], dict[str, Kernel]] = {}

    @functools.cached_property
    def source(self) -> Source:
        return read_source(self.path.resolve())

    def kernel(self, name: str, device: torch.device, **defines: int | str) -> "Kernel":
        """The kernel `name` for tensors on `device`, with each of `defines` as a macro."""
        backend = backend_for(device)
        key = (backend, *defines.items())
        kernels = self._variants.get(key) or self._variants.setdefault(key, self._load(backend, device, defines))
        try:
            return kernels[name]
        except KeyError:
            raise ValueError(f"{self.path} has no kernel {name!r}; it has {', '.join(kernels) or 'none'}") from None

    def _load(self, backend: Backend, device: torch.device, defines: Defines) -> "dict[str, Kernel]":
        target = backend.target(self.source)
        launchers = backend.load(self.source, target.build(self.source, defines))
        block = target.block_size(self.source)
        return {
            name: Kernel(signature, launchers[name], device, block, target.wave, backend)
            for name, signature in self.source.signatures.items()
        }


class _ArgumentBuffer(threading.local):
    """A kernel's packed arguments, and the array of pointers into them that every backend takes."""

    def __init__(self, signature: Signature) -> None:
        self.packed = (ctypes.c_uint64 * len(signature.parameters))()
        start = ctypes.addressof(self.packed)
        self.pointers = (ctypes.c_void_p * len(signature.parameters))(*(start + at for at in signature.offsets))


class Kernel:
    """One compiled kernel on one device."""

    def __init__(
        self, signature: Signature, launch: Launcher, device: torch.device, block: int, wave: int, backend: Backend
    ) -> None:
        self.signature, self.device, self.block, self.wave = signature, device, block, wave
        self.resident_threads = backend.resident_threads
        self._launch = launch
        self._max_width, self._max_height = backend.max_grid(block)
        self._pack_into = struct.Struct(signature.format).pack_into
        self._buffer = _ArgumentBuffer(signature)
        self._tensors = [(i, p.dtypes, p.alignment) for i, p in enumerate(signature.parameters) if p.dtypes]

    def __call__(self, threads: int, *arguments: Any) -> None:
        """Run at least `threads` threads, in whole blocks, on the current stream. None is a null pointer."""
        buffer = self._buffer
        try:
            self._pack_into(buffer.packed, 0, *self._addresses(arguments))
        except (TypeError, IndexError, OverflowError, struct.error):
            self.signature.check(arguments, self.device)  # the slow way, which finds the argument at fault
            raise
        blocks = -(-threads // self.block)
        if 0 < blocks <= self._max_width:
            self._launch(blocks, 1, buffer.pointers)
        elif threads:
            self._launch(*self._fold(threads, blocks), buffer.pointers)

    def _addresses(self, arguments: tuple[Any, ...]) -> list[Any]:
        values, device = list(arguments), self.device
        for i, dtypes, alignment in self._tensors:
            tensor = values[i]
            if tensor is None:
                values[i] = 0
            elif (
                isinstance(tensor, Tensor)
                and tensor.dtype in dtypes
                and tensor.device == device
                and tensor.is_contiguous()
                and not (address := tensor.data_ptr()) % alignment
            ):
                values[i] = address
            else:
                raise TypeError
        return values

    def _fold(self, threads: int, blocks: int) -> tuple[int, int]:
        """A grid of several rows, for more blocks than one row holds. `block_index()` unfolds it."""
        height = -(-blocks // self._max_width)
        if threads < 0 or height > self._max_height:
            limit = self._max_width * self._max_height * self.block
            raise LaunchError(f"kernel {self.signature.name}: a launch takes 0 to {limit} threads, got {threads}")
        return -(-blocks // height), height
