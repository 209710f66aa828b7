"""A `.hip` file's kernels as Python callables."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from any3d.runtime.backend import Backend
from any3d.runtime.binding import bind
from any3d.runtime.devices import backends
from any3d.runtime.ordered_sums import launch_ordered
from any3d.runtime.source import Defines, Source, read_source

_Plan = TypeVar("_Plan")


@dataclass(frozen=True)
class Kernel:
    """One compiled kernel on one device."""

    launch: Callable[..., None]
    """`launch(threads, *arguments)` runs at least that many threads, in whole blocks, on the current stream.

    Each argument is checked against its declared type. None is a null pointer.
    """
    launch_unchecked: Callable[..., None]
    """The same, for tensors that the caller has just checked or made. The checking mode checks them all the same.

    Not for a backward pass: a saved tensor's `data` may have been replaced since.
    """
    block: int
    wave: int
    resident_threads: int


class Program:
    """One source file. Each combination of device and compile-time parameters is compiled on first use."""

    def __init__(self, path: str | os.PathLike[str], source: Source | None = None) -> None:
        """The file is read on first use, unless its `source` is given."""
        self.path, self._source = Path(path), source
        self._kernels: dict[tuple[Any, ...], Kernel] = {}
        # A hit in this cache runs no Python code, which matters at a few microseconds a launch.
        self.kernel = functools.lru_cache(maxsize=None)(self._find)
        """`kernel(name, device, **defines)` is the kernel for tensors on `device`, with `defines` as macros."""
        backends.dependants.add(self.kernel)

    @functools.cached_property
    def source(self) -> Source:
        return self._source or read_source(self.path.resolve())

    def _find(self, name: str, device: torch.device, **defines: int | str) -> Kernel:
        key = (name, backends[device], *defines.items())
        return self._kernels.get(key) or self._load(name, backends[device], device, defines)

    def _load(self, wanted: str, backend: Backend, device: torch.device, defines: Defines) -> Kernel:
        source = self.source
        if wanted not in source.signatures:
            raise ValueError(f"{self.path} has no kernel {wanted!r}; it has {', '.join(source.signatures) or 'none'}")
        target = backend.target(source)
        block = target.block_size(source)
        for name, launcher in backend.load(source, target.build(source, defines)).items():
            signature, ordered = source.signatures[name], None
            if any(parameter.is_sum for parameter in signature.parameters) and "ORDERED_SUMS" not in defines:
                ordered = functools.partial(self._launch_ordered, name, device, defines)
            launch, unchecked = bind(signature, launcher, device, block, backend.max_grid(block), ordered)
            self._kernels[(name, backend, *defines.items())] = Kernel(
                launch, launch if backend.poisons else unchecked, block, target.wave, backend.resident_threads
            )
        return self._kernels[(wanted, backend, *defines.items())]

    def _launch_ordered(self, name: str, device: torch.device, defines: Defines, threads: int, *arguments: Any) -> None:
        signature = self.source.signatures[name]
        signature.check(arguments, device)
        launch_ordered(signature, self.kernel(name, device, **defines, ORDERED_SUMS=1).launch, threads, *arguments)


def planner(plan: Callable[..., _Plan]) -> Callable[..., _Plan]:
    """Caches a function from a device, shapes and modes to what an op launches, so that a loop works it out once."""
    cached = functools.lru_cache(maxsize=256)(plan)
    backends.dependants.add(cached)
    return cached
