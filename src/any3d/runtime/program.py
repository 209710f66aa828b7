"""A `.hip` file's kernels as Python callables."""

import functools
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.runtime.backend import Backend
from any3d.runtime.binding import Kernel
from any3d.runtime.devices import backends
from any3d.runtime.ordered_sums import launch_ordered
from any3d.runtime.source import Defines, Source, read_source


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

    def launch(self, name: str, threads: int, first: Tensor, /, *arguments: Any, **named: Any) -> None:
        """For an op whose sizes seldom recur, so that binding would not pay. It runs on the device of `first`."""
        self.kernel(name, first.device).launch_unchecked(threads, first, *arguments, **named)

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
            kernel = Kernel(signature, launcher, device, backend, block, target.wave, ordered)
            self._kernels[(name, backend, *defines.items())] = kernel
        return self._kernels[(wanted, backend, *defines.items())]

    def _launch_ordered(self, name: str, device: torch.device, defines: Defines, threads: int, *arguments: Any) -> None:
        signature = self.source.signatures[name]
        signature.check(arguments, device)
        launch_ordered(signature, self.kernel(name, device, **defines, ORDERED_SUMS=1).launch, threads, *arguments)
