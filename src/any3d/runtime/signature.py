"""A kernel's declared parameters, and the checks that they impose on Python arguments."""

import numbers
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from any3d.errors import CompileError

# C type: (struct code, the dtypes that a pointer to it accepts).
# Unsigned pointers take signed tensors as well, since PyTorch can do little with its wide unsigned dtypes.
_TYPES: dict[str, tuple[str, tuple[torch.dtype, ...]]] = {
    "bool": ("?", (torch.bool,)),
    "u8": ("B", (torch.uint8,)),
    "i8": ("b", (torch.int8,)),
    "i16": ("h", (torch.int16,)),
    "u16": ("H", (torch.int16, torch.uint16)),
    "int": ("i", (torch.int32,)),
    "u32": ("I", (torch.int32, torch.uint32)),
    "i64": ("q", (torch.int64,)),
    "u64": ("Q", (torch.int64, torch.uint64)),
    "float": ("f", (torch.float32,)),
    "double": ("d", (torch.float64,)),
    "f16": ("H", (torch.float16,)),
    "bf16": ("H", (torch.bfloat16,)),
}
_POINTER_ONLY = ("f16", "bf16")
C_TYPES = {dtype: name for name, (_, dtypes) in _TYPES.items() for dtype in dtypes[-1:]}
"""The name that a kernel has for each dtype."""
_ALIASES = {
    "unsigned char": "u8",
    "unsigned short": "u16",
    "unsigned": "u32",
    "unsigned int": "u32",
    "long long": "i64",
    "unsigned long long": "u64",
    "signed char": "i8",
    "short": "i16",
    "size_t": "u64",
    "FloatSum": "float",
    **{f"int{bits}_t": f"i{bits}" for bits in (8, 16, 64)},
    **{f"uint{bits}_t": f"u{bits}" for bits in (8, 16, 32, 64)},
    "int32_t": "int",
}
_VECTORS = {"float2": ("float", 2), "float4": ("float", 4), "int2": ("int", 2), "int4": ("int", 4)}
ANY_DTYPE = tuple(dict.fromkeys(value for value in vars(torch).values() if isinstance(value, torch.dtype)))

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r"\bKERNEL\s+(\w+)\s*\(([^)]*)\)")
_QUALIFIERS = ("const", "volatile", "__restrict__", "__restrict")


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str
    code: str
    """The `struct` code that packs it."""
    dtypes: tuple[torch.dtype, ...] = ()
    """Empty for a scalar."""
    alignment: int = 1
    is_written: bool = False
    """Whether it points to something that is not const."""

    @property
    def is_sum(self) -> bool:
        return self.c_type == "FloatSum*"

    def check(self, kernel: str, value: Any, device: torch.device) -> None:
        """Raise the error that describes what is wrong with `value`, if anything is."""
        where = f"kernel {kernel}: argument '{self.name}' ({self.c_type})"
        if not self.dtypes:
            self._check_scalar(where, value)
        elif value is not None:
            self._check_tensor(where, value, device)

    def _check_scalar(self, where: str, value: Any) -> None:
        kind, noun = (numbers.Real, "a number") if self.code in "fd" else (numbers.Integral, "an integer")
        if not isinstance(value, kind):
            raise TypeError(f"{where} expects {noun}, got {type(value).__name__}")
        try:
            struct.pack(self.code, value)
        except (struct.error, OverflowError):
            raise OverflowError(f"{where} cannot hold {value}") from None

    def _check_tensor(self, where: str, value: Any, device: torch.device) -> None:
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"{where} expects a tensor or None, got {type(value).__name__}")
        if value.dtype not in self.dtypes:
            raise TypeError(f"{where} expects {self.dtypes[0]}, got {value.dtype}")
        if value.device != device:
            raise ValueError(f"{where} expects a tensor on {device}, got one on {value.device}")
        if not value.is_contiguous():
            raise ValueError(f"{where} expects a contiguous tensor, got strides {value.stride()}")
        if value.is_neg() or (value.numel() and not value.data_ptr()):
            raise ValueError(f"{where} expects a tensor whose memory holds its values, got a fake or a negated view")
        if value.data_ptr() % self.alignment:
            raise ValueError(f"{where} expects storage aligned to {self.alignment} bytes, got a view that is not")


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]

    @property
    def format(self) -> str:
        """The `struct` format of the whole argument list."""
        return "".join(parameter.code for parameter in self.parameters)

    @property
    def offsets(self) -> list[int]:
        codes = self.format
        return [struct.calcsize(codes[: i + 1]) - struct.calcsize(code) for i, code in enumerate(codes)]

    def check(self, arguments: Sequence[Any], device: torch.device) -> None:
        self.check_count(arguments)
        for parameter, value in zip(self.parameters, arguments, strict=True):
            parameter.check(self.name, value, device)

    def check_count(self, arguments: Sequence[Any]) -> None:
        if len(arguments) != len(self.parameters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise TypeError(
                f"kernel {self.name} takes {len(self.parameters)} arguments ({names}), got {len(arguments)}"
            )


def find_signatures(text: str, path: Path, types: Mapping[str, str]) -> dict[str, Signature]:
    """`types` gives the meaning of the source's own names for types."""
    found: dict[str, Signature] = {}
    for name, rest in _KERNEL.findall(COMMENT.sub(" ", text)):
        where = f"{path}: kernel {name}"
        signature = Signature(name, tuple(_parse(part, where, types) for part in rest.split(",") if part.strip()))
        if _binding(found.setdefault(name, signature)) != _binding(signature):
            raise CompileError(
                f"{where} is declared with two different lists of parameters, and which one is compiled cannot be "
                "told. Declare it once, with a type in capitals that a parameter sets, as in T=torch.float64."
            )
    return found


def _binding(signature: Signature) -> list[tuple[Any, ...]]:
    return [(parameter.code, parameter.dtypes, parameter.is_sum) for parameter in signature.parameters]


def _parse(declaration: str, where: str, types: Mapping[str, str]) -> Parameter:
    *words, name = (word for word in re.findall(r"\w+|\S", declaration) if word not in _QUALIFIERS)
    pointer, is_written = words[-1:] == ["*"], not re.search(r"\bconst\b.*\*", declaration, re.DOTALL)
    declared = " ".join(words[:-1] if pointer else words)
    if pointer and declared == "void":
        return Parameter(name, "void*", "P", ANY_DTYPE, 16, is_written)
    element, lanes = _VECTORS.get(declared, (_ALIASES.get(declared, types.get(declared, declared)), 1))
    if element not in _TYPES or (not pointer and (lanes > 1 or element in _POINTER_ONLY)):
        scalars = ", ".join(each for each in _TYPES if each not in _POINTER_ONLY)
        raise CompileError(
            f"{where}: cannot bind '{declaration.strip()}'; a parameter is one of {scalars}, "
            f"or a pointer to one of them or to {', '.join([*_POINTER_ONLY, 'void', *_VECTORS])}"
        )
    code, dtypes = _TYPES[element]
    if pointer:
        dtypes += (torch.complex64,) if declared == "float2" else ()
        return Parameter(name, f"{declared}*", "P", dtypes, struct.calcsize(code) * lanes, is_written)
    return Parameter(name, declared, code)
