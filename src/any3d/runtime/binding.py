"""Turning a kernel's signature into Python functions that pack its arguments and launch it.

They are generated as straight-line code, because small scenes are bound by what a launch costs the host.
"""

import ctypes
import functools
import keyword
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from any3d.errors import LaunchError
from any3d.runtime.backend import Backend, Grid, Launcher
from any3d.runtime.modes import is_deterministic, is_watched, refuse_tracers
from any3d.runtime.signature import Parameter, Signature

_CHECKED = """\
def launch(threads, *arguments):
    if {has_sums} and is_deterministic():
        return ordered(threads, *arguments)
    refuse_tracers(title)
    try:
        [{names}] = arguments
{tensors}
        packed, pointers = buffer.parts
        pack_into(packed, 0, {names})
    except (AttributeError, TypeError, ValueError, OverflowError, PackingError):
        signature.check(arguments, device)  # the slow way, which finds the argument at fault
        raise
    if threads.__class__ is Grid:
        launch_grid(threads, pointers)
    elif 0 < threads <= {row_threads}:
        launcher((threads + {block} - 1) // {block}, 1, pointers)
    elif threads:
        launcher(*grid(threads), pointers)
"""
_TENSOR = """\
        if a{i} is None:
            a{i} = 0
        elif a{i}.dtype not in dtypes[{i}] or a{i}.{elsewhere} or not a{i}.is_contiguous() or a{i}.is_neg():
            raise ValueError
        elif (address := a{i}.data_ptr()) % {alignment} or (not address and a{i}.numel()):
            raise ValueError
        else:
            a{i} = address
"""
_BOUND = """\
def generated(_threads, _width, _height, _fixed, _values):
    def launch({names}):
        if {checks} or ({has_sums} and _is_deterministic()):
            return _checked(_threads, {everything})
        if _threads:
            _packed, _pointers = _buffer.parts
            _pack_into(_packed, 0, {addresses}_fixed)
            _launcher(_width, _height, _pointers)
    return launch
"""
_UNCHECKED = """\
def generated(_threads, {names}):
    if {checks} or ({has_sums} and _is_deterministic()) or _is_watched() or not 0 < _threads <= {row_threads}:
        return _checked(_threads, {everything})
    _packed, _pointers = _buffer.parts
    _pack_into(_packed, 0, {addresses}b"")
    _launcher((_threads + {block} - 1) // {block}, 1, _pointers)
"""


class _ArgumentBuffer(threading.local):
    """A kernel's packed arguments, and the array of pointers into them that every backend takes."""

    def __init__(self, offsets: Sequence[int]) -> None:
        packed = (ctypes.c_uint64 * (len(offsets) + 1))()
        self.parts = packed, (ctypes.c_void_p * len(offsets))(*(ctypes.addressof(packed) + at for at in offsets))


class Kernel:
    """One compiled kernel on one device.

    `launch(threads, *arguments)` runs a `Grid`, or at least that many threads in whole blocks, on the current stream.
    It checks each argument against its declared type, and takes None for a null pointer. Users' kernels are launched
    so, and ours through `bind`. Under PyTorch's deterministic algorithms both hand over to `ordered`, if there is one.
    """

    def __init__(
        self,
        signature: Signature,
        launcher: Launcher,
        device: torch.device,
        backend: Backend,
        block: int,
        wave: int,
        ordered: Callable[..., None] | None = None,
    ) -> None:
        self.signature, self.block, self.wave, self.resident_threads = signature, block, wave, backend.resident_threads
        self._launcher, self._device, self._ordered, self._checks = launcher, device, ordered, backend.poisons
        self._title, self._max_grid = f"kernel {signature.name}", backend.max_grid(block)
        self._binders: dict[tuple[str, ...], tuple[Callable[..., Any], Callable[..., bytes]]] = {}
        self.launch = self._generate_checked()

    def bind(self, threads: int | Grid, **values: Any) -> Callable[..., None]:
        """The launch of `threads` with these arguments, by their names in the kernel. They are packed now, once.

        A value is a number, or None for a pointer. The result takes the other arguments, in the kernel's order or by
        name. It trusts its tensors, which the caller has checked or made; the checking mode checks them all the same.
        """
        refuse_tracers(self._title)
        names = tuple(values)
        if isinstance(threads, Grid):
            return functools.partial(self._launch_with, threads, values)
        make, pack = self._binders.get(names) or self._binders.setdefault(names, self._generate_trusting(_BOUND, names))
        try:
            fixed = pack(*[0 if value is None else value for value in values.values()])
        except (struct.error, OverflowError):
            for parameter in self.signature.parameters:
                if parameter.name in values:
                    parameter.check(self.signature.name, values[parameter.name], self._device)
            raise
        return make(threads, *self._grid(threads), fixed, values)

    @functools.cached_property
    def launch_unchecked(self) -> Callable[..., None]:
        """For sizes that are used once, where binding would not pay. It takes the number of threads, and then all
        arguments, in order or by name. It trusts its tensors as a bound launch does."""
        return self._generate_trusting(_UNCHECKED, ())[0]

    def _grid(self, threads: int) -> tuple[int, int]:
        """More blocks than one row holds are folded into several rows. `block_index()` unfolds them."""
        width, height = self._max_grid
        limit = width * height * self.block
        if not 0 <= threads <= limit:
            raise LaunchError(f"{self._title}: a launch takes 0 to {limit} threads, got {threads}")
        rows = max(-(-threads // (self.block * width)), 1)
        return -(-threads // (self.block * rows)), rows

    def _launch_with(self, grid: Grid, values: dict[str, Any], *others: Any) -> None:
        rest = iter(others)
        self.launch(grid, *[values[p.name] if p.name in values else next(rest) for p in self.signature.parameters])

    def _launch_grid(self, grid: Grid, pointers: Any) -> None:
        x, y, z, shared_bytes = grid
        width, height = self._max_grid
        if not (0 <= x <= width and 0 <= y <= height and 0 <= z <= height):
            raise LaunchError(f"{self._title}: a grid has 0 to {(width, height, height)} blocks, got {(x, y, z)}")
        if x and y and z:
            self._launcher(x, y, pointers, z, shared_bytes)

    def _generate_checked(self) -> Callable[..., None]:
        parameters, device = self.signature.parameters, self._device
        elsewhere = "is_cpu is False" if device.type == "cpu" else f"get_device() != {device.index}"
        pointers = [(i, parameter) for i, parameter in enumerate(parameters) if parameter.dtypes]
        code = _CHECKED.format(
            names=", ".join(f"a{i}" for i in range(len(parameters))),
            tensors="".join(_TENSOR.format(i=i, elsewhere=elsewhere, alignment=p.alignment) for i, p in pointers),
            row_threads=self._max_grid[0] * self.block,
            block=self.block,
            has_sums=self._ordered is not None,
        )
        scope: dict[str, Any] = {
            "signature": self.signature,
            "title": self._title,
            "device": device,
            "dtypes": [frozenset(parameter.dtypes) for parameter in parameters],
            "buffer": _ArgumentBuffer(self.signature.offsets),
            "pack_into": struct.Struct(self.signature.format).pack_into,
            "PackingError": struct.error,
            "launcher": self._launcher,
            "grid": self._grid,
            "Grid": Grid,
            "launch_grid": self._launch_grid,
            "is_deterministic": is_deterministic,
            "ordered": self._ordered,
            "refuse_tracers": refuse_tracers,
        }
        exec(compile(code, f"<launch of {self.signature.name}>", "exec"), scope)
        return scope["launch"]

    def _generate_trusting(
        self, template: str, names: tuple[str, ...]
    ) -> tuple[Callable[..., Any], Callable[..., bytes]]:
        """The function of `template` with these arguments fixed, and the function that packs those."""
        by_name = {parameter.name: parameter for parameter in self.signature.parameters}
        if unknown := [name for name in names if name not in by_name]:
            raise TypeError(f"{self._title} has no argument {unknown[0]!r}; it has {', '.join(by_name)}")
        # In the buffer, what changes from call to call comes first, and the rest follows as one block of bytes.
        free = Signature("", tuple(parameter for name, parameter in by_name.items() if name not in names))
        fixed = Signature("", tuple(by_name[name] for name in names))
        start = struct.calcsize(free.format + "0q")
        offsets = dict(zip(free.parameters, free.offsets, strict=True))
        offsets |= {parameter: start + at for parameter, at in zip(fixed.parameters, fixed.offsets, strict=True)}
        code = template.format(
            names=", ".join(map(_python_name, free.parameters)),
            everything=", ".join(f"_values[{n!r}]" if n in names else _python_name(p) for n, p in by_name.items()),
            addresses="".join(f"{_address(parameter)}, " for parameter in free.parameters),
            checks=self._checks,
            row_threads=self._max_grid[0] * self.block,
            block=self.block,
            has_sums=self._ordered is not None,
        )
        scope: dict[str, Any] = {
            "_buffer": _ArgumentBuffer([offsets[parameter] for parameter in by_name.values()]),
            "_pack_into": struct.Struct(f"{free.format}0q{struct.calcsize(fixed.format)}s").pack_into,
            "_launcher": self._launcher,
            "_checked": self.launch,
            "_is_watched": is_watched,
            "_is_deterministic": is_deterministic,
        }
        exec(compile(code, f"<launch of {self.signature.name}>", "exec"), scope)
        return scope["generated"], struct.Struct(fixed.format).pack


def _python_name(parameter: Parameter) -> str:
    """A user's kernel may have any name, and `in` is common in C. Those of the generated code start with _."""
    is_taken = keyword.iskeyword(parameter.name) or parameter.name.startswith("_")
    return f"argument_{parameter.name}" if is_taken else parameter.name


def _address(parameter: Parameter) -> str:
    name = _python_name(parameter)
    return f"0 if {name} is None else {name}.data_ptr()" if parameter.dtypes else name
