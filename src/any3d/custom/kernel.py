"""A user's own kernel."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d import runtime
from any3d.custom.launch import KEYWORDS, Needs, make_grid, read_block, read_sizes
from any3d.custom.user_source import UserSource
from any3d.op import untraced
from any3d.op.arguments import integer
from any3d.runtime.backend import Grid
from any3d.runtime.devices import backends
from any3d.runtime.signature import Signature
from any3d.text import decode_text


class Kernel:
    """A kernel in HIP-C, compiled for the device of its tensors on first use. docs/custom-kernels.md is the guide.

    Args:
        source: The text, or the path of a file.
        name: Which kernel of the source is meant, if it has several.
        block: Threads per block, as a number or up to three sizes, and at most 1024 in all. The default is 256.
        parameters: Compile-time parameters. Numbers and strings become macros, and dtypes become types.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str | None = None,
        *,
        block: int | Sequence[int] | None = None,
        **parameters: Any,
    ) -> None:
        self._block = None if block is None else read_block("Kernel", block)
        if isinstance(source, str) and "{" in source:
            self._source = UserSource(Path("<source>"), source)
        else:
            self._source = UserSource(Path(source).resolve(), decode_text(Path(source).read_bytes()))
        self.parameters = parameters
        self._open_keywords = {keyword for keyword in KEYWORDS if self._source.leaves_open(keyword)}
        signatures = self._source.specialised(self._split({})[1]).signatures
        if name not in signatures and (name is not None or len(signatures) != 1):
            found = ", ".join(signatures) or "none; declare one as 'KERNEL name(...) {...}'"
            raise ValueError(f"Kernel: name must be one of the source's kernels, got {name!r}, and it has {found}")
        self.name = name or next(iter(signatures))
        self.signature = signatures[self.name]
        """As declared. A type that follows the tensors reads as float here."""

        declared = list(enumerate(self.signature.parameters))
        self._pointers = [place for place, parameter in declared if parameter.dtypes]
        self._written = [place for place, parameter in declared if parameter.is_written]
        self._typed = [(p.c_type[:-1], place) for place, p in declared if p.c_type[:-1] in self._source.type_names]
        if not self._pointers:
            raise ValueError(f"Kernel: {self.name} must take a pointer, since tensors say which device it runs on")
        self._needs = Needs.of(self._source.code, self.name)
        self._is_plain = self._needs == (1, 1, False) and len(self._block or ()) < 2 and KEYWORDS.isdisjoint(parameters)
        self._programs: dict[str, runtime.Program] = {}
        self._load = functools.lru_cache(maxsize=None, typed=True)(self.load)
        backends.dependants.add(self._load)

    def __repr__(self) -> str:
        return f"Kernel({self.name}({', '.join(f'{p.c_type} {p.name}' for p in self.signature.parameters)}))"

    @untraced
    def __call__(self, *arguments: Any, threads: int | None = None, **parameters: Any) -> None:
        """Launch on the current stream, with a tensor or None for each pointer and a number for each scalar.

        At least `threads` run, in whole blocks: by default one for each element of the first tensor that is not const.
        In its place `grid=` gives the number of blocks along up to three axes. `block=` replaces the kernel's own, and
        `shared_bytes=` is the size of its `extern __shared__` array. Other keywords are compile-time parameters.
        """
        is_plain = self._is_plain and (not parameters or KEYWORDS.isdisjoint(parameters))
        if not is_plain and "grid" in self._split(parameters)[0]:
            if threads is not None:
                raise TypeError(f"kernel {self.name} takes threads= or grid=, and got both")
            threads = 0
        try:
            device = arguments[self._pointers[0]].device
            if threads is None:
                threads = arguments[self._written[0]].numel()
            if self._typed:
                parameters = self.with_types(parameters, [getattr(value, "dtype", None) for value in arguments])
        except (AttributeError, IndexError):
            device = None
        if not isinstance(device, torch.device) or not isinstance(threads, int):
            device, threads, parameters = self._read_unusual(arguments, threads, parameters)
        if is_plain:
            self._load(device, **parameters).launch(threads, *arguments)
        else:
            kernel, extent = self.prepare(device, threads, parameters)
            kernel.launch(extent, *arguments)

    def prepare(
        self, device: torch.device, threads: int, keywords: dict[str, Any]
    ) -> tuple[runtime.Kernel, int | Grid]:
        """The kernel for a call with these keywords, and the first argument of its `launch`."""
        where, (shape, parameters) = f"kernel {self.name}", self._split(keywords)
        grid = read_sizes(where, "grid", shape["grid"]) if "grid" in shape else ()
        block = read_block(where, shape["block"]) if "block" in shape else self._block
        self._needs.check(where, grid, block or (), shape.get("shared_bytes"))
        has_grid = bool(grid) or "shared_bytes" in shape
        kernel = self._program(parameters, block, has_grid).kernel(self.name, device)
        if not has_grid:
            return kernel, threads
        return kernel, make_grid(where, grid or (-(-threads // kernel.block),), shape.get("shared_bytes"))

    def _split(self, keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that shape the launch, and the compile-time parameters. A source may have a parameter called grid."""
        keywords = self.parameters | keywords
        shape = {
            name: value
            for name in KEYWORDS & keywords.keys()
            if isinstance(value := keywords[name], tuple | list) or name not in self._open_keywords
        }
        parameters = {name: value for name, value in keywords.items() if name not in shape}
        return {name: value for name, value in shape.items() if value is not None}, parameters

    def _read_unusual(
        self, arguments: Sequence[Any], threads: int | None, parameters: dict[str, Any]
    ) -> tuple[Any, ...]:
        """For a call that is wrong, or has None where a tensor would have said something."""
        self.signature.check_count(arguments)
        tensors = {place: arguments[place] for place in self._pointers if arguments[place] is not None}
        for place, value in tensors.items():
            if not isinstance(value, Tensor):
                self.signature.parameters[place].check(self.name, value, torch.device("cpu"))
        written = [tensors[place].numel() for place in self._written if place in tensors]
        if not tensors or (threads is None and not written):
            raise TypeError(
                f"kernel {self.name} needs {'threads=, since it writes no tensor' if tensors else 'a tensor'}"
            )
        parameters = self.with_types(parameters, [getattr(value, "dtype", None) for value in arguments])
        return (
            next(iter(tensors.values())).device,
            written[0] if threads is None else integer(f"kernel {self.name}", "threads", threads),
            parameters,
        )

    def with_types(self, parameters: dict[str, Any], dtypes: Sequence[torch.dtype | None]) -> dict[str, Any]:
        """Each type that no parameter fixes is that of its first tensor. `dtypes` has an entry for each argument."""
        found = {name: dtypes[place] for name, place in reversed(self._typed) if isinstance(dtypes[place], torch.dtype)}
        return found | self.parameters | parameters

    def signature_for(self, **parameters: Any) -> Signature:
        return self._program(self._split(parameters)[1], self._block, False).source.signatures[self.name]

    def load(self, device: torch.device, /, **parameters: Any) -> runtime.Kernel:
        """Compile and load now, as is needed before a graph is captured."""
        return self.prepare(device, 0, parameters)[0]

    def _program(self, parameters: dict[str, Any], block: tuple[int, ...] | None, has_grid: bool) -> runtime.Program:
        if (key := repr((sorted(parameters.items()), block, has_grid))) not in self._programs:
            for name, _ in self._typed:
                if not isinstance(parameters.get(name), torch.dtype):
                    raise TypeError(
                        f"kernel {self.name}: no tensor gives the dtype {name}; pass one, as {name}=torch.float32"
                    )
            self._programs[key] = runtime.Program(
                self._source.path, self._source.specialised(parameters, block, has_grid)
            )
        return self._programs[key]
