"""A user's kernel text, made into a source for each set of compile-time parameters."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from any3d.errors import CompileError
from any3d.runtime.signature import C_TYPES, COMMENT
from any3d.runtime.source import INCLUDE_DIR, Source, expand_includes, parse_source

_BOUNDS = r"(?:__launch_bounds__\s*\([^)]*\)\s*)?"
_PLAIN_ENTRY = re.compile(rf'(?:extern\s+"C"\s+)?__global__\s+{_BOUNDS}void\s+{_BOUNDS}')
_RUNTIME_HEADER = re.compile(r"#\s*include\s*<(hip/hip_runtime\.h|cuda_runtime\.h|stdint\.h|cstdint|math\.h)>")
_CUDA_WARP_CALL = re.compile(r"\b(__(?:shfl(?:_up|_down|_xor)?|ballot|any|all))_sync\b")
_CAPITALS_POINTER = re.compile(r"\b([A-Z][A-Z0-9_]*)(?:\s+const)?\s*\*")
# The two idioms that mean the same for any size of block, and the words through which a kernel can tell that size.
_FLAT_INDEX = re.compile(
    r"(blockIdx\.x\*blockDim\.x|blockDim\.x\*blockIdx\.x)\+threadIdx\.x|gridDim\.x\*blockDim\.x|blockDim\.x\*gridDim\.x"
)
_KNOWS_ITS_BLOCK = re.compile(
    r"(thread|block)Idx|(block|grid)Dim|block_index|BLOCK|WAVE|warpSize|wave_|lanes?_|_lane|__(shared|sync|shfl|ballot|any|all)"
)


class UserSource:
    def __init__(self, path: Path, text: str, block: int | None) -> None:
        def plain_entry(found: re.Match[str]) -> str:
            return "KERNEL " + "\n" * found[0].count("\n")  # so that the lines keep their numbers

        self.path = path
        self._text = _RUNTIME_HEADER.sub("", _PLAIN_ENTRY.sub(plain_entry, expand_includes(path, None, text)))
        self._text += "" if block is None else f"#pragma any3d block {block}\n"
        code = COMMENT.sub(" ", self._text)
        if call := _CUDA_WARP_CALL.search(code):
            raise CompileError(f"{path}: {call[0]} assumes 32 lanes; use {call[1]}, which takes no mask, with warpSize")
        self._is_flat = not _KNOWS_ITS_BLOCK.search(_FLAT_INDEX.sub("", re.sub(r"\s|#line.*", "", code)))
        self.type_names = {
            name
            for declared in re.findall(r"\bKERNEL\s+\w+\s*\(([^)]*)\)", code)
            for name in _CAPITALS_POINTER.findall(declared)
        }
        """Names in capitals that a kernel's pointers point to, which stand for dtypes."""

    def specialised(self, parameters: Mapping[str, Any]) -> Source:
        """A type name that no parameter fixes, such as another kernel's, stands for float32.

        Parameters come after the headers, so that they may have any name that those use inside.
        """
        parameters = {**dict.fromkeys(self.type_names, torch.float32), **parameters}
        types = {name: _c_type(name, value) for name, value in parameters.items() if isinstance(value, torch.dtype)}
        lines = [
            f"typedef {types[name]} {name};" if name in types else f"#define {name} {_literal(name, value)}"
            for name, value in sorted(parameters.items())
        ]
        source = parse_source(
            self.path, "\n".join([expand_includes(INCLUDE_DIR / "custom.h"), *lines, self._text]), types
        )
        return replace(source, generic=source.generic or self._is_flat)


def _c_type(name: str, dtype: torch.dtype) -> str:
    if dtype not in C_TYPES:
        raise TypeError(f"{name} cannot stand for {dtype}; declare that pointer as void*")
    return C_TYPES[dtype]


def _literal(name: str, value: Any) -> str:
    if name in ("BLOCK", "WAVE") or not name.isidentifier():
        raise ValueError(f"{name!r} cannot name a parameter" + ("; pass block= to Kernel" if name == "BLOCK" else ""))
    if isinstance(value, float) and math.isfinite(value):
        return f"{float(value)!r}f"
    if isinstance(value, int) or (isinstance(value, str) and "\n" not in value):
        return str(int(value) if isinstance(value, bool) else value)
    raise TypeError(f"the parameter {name} must be a finite number, a line of code or a dtype, got {value!r}")
