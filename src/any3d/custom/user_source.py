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
_DYNAMIC_SHARED = re.compile(r"(?:extern\s+__shared__|__shared__\s+extern)\s+([^;\[]*?[\s*])(\w+)\s*\[\s*\]")
_ALIGNMENT = re.compile(r"(?:__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)")
# Every way in which a thread can wait for another, read from it, or tell its wave. Pasted tokens could spell any.
_COOPERATION = re.compile(
    r"\b(?:WAVE|warpSize|wave_|lane_index|lanes_below|LaneMask|any3d\b|ANY3D_|__(?:shared|sync|shfl|ballot|any|all))|##"
)
_TYPES = r"bool|char|short|int|long|unsigned|float|double|void|auto|size_t|b?[fiu]\d+|u?int\d+(?:_t)?|float\d|FloatSum"


class UserSource:
    def __init__(self, path: Path, text: str) -> None:
        def plain_entry(found: re.Match[str]) -> str:
            return "KERNEL " + "\n" * found[0].count("\n")  # so that the lines keep their numbers

        def dynamic_shared(found: re.Match[str]) -> str:
            kind = " ".join(_ALIGNMENT.sub("", found[1]).split())
            return f"ANY3D_DYNAMIC_SHARED({found[2]}, {kind})" + "\n" * found[0].count("\n")

        self.path = path
        text = _RUNTIME_HEADER.sub("", _PLAIN_ENTRY.sub(plain_entry, expand_includes(path, None, text)))
        self._text = _DYNAMIC_SHARED.sub(dynamic_shared, text)
        self.code = code = re.sub(r"(?m)^[ \t]*#[ \t]*(?:line|pragma)\b.*", "", COMMENT.sub(" ", self._text))
        """Without comments."""
        if call := _CUDA_WARP_CALL.search(code):
            raise CompileError(f"{path}: {call[0]} assumes 32 lanes; use {call[1]}, which takes no mask, with warpSize")
        self.type_names = {
            name
            for declared in re.findall(r"\bKERNEL\s+\w+\s*\(([^)]*)\)", code)
            for name in _CAPITALS_POINTER.findall(declared)
        }
        """Names in capitals that a kernel's pointers point to, which stand for dtypes."""

    def leaves_open(self, name: str) -> bool:
        """Whether the source uses this name without declaring it, so that it must be a parameter."""
        declaration = rf"\b(?:{'|'.join([_TYPES, *self.type_names])})[\s*&]+(?:(?:const|__restrict\w*)\s+)*{name}\b"
        return bool(re.search(rf"\b{name}\b", self.code)) and not re.search(declaration, self.code)

    def specialised(
        self, parameters: Mapping[str, Any], block: tuple[int, ...] | None = None, has_grid: bool = False
    ) -> Source:
        """A type name that no parameter fixes, such as another kernel's, stands for float32.

        Parameters come after the headers, so that they may have any name that those use inside.
        """
        parameters = {**dict.fromkeys(self.type_names, torch.float32), **parameters}
        types = {name: _c_type(name, value) for name, value in parameters.items() if isinstance(value, torch.dtype)}
        lines = [
            f"typedef {types[name]} {name};" if name in types else f"#define {name} {_literal(name, value)}"
            for name, value in sorted(parameters.items())
        ]
        headers = [expand_includes(INCLUDE_DIR / "custom.h")]
        if has_grid := has_grid or "ANY3D_DYNAMIC_SHARED" in self.code:
            x, y = (*block, 1)[:2] if block else ("BLOCK", 1)
            headers += [f"#define ANY3D_BLOCK_X {x}\n#define ANY3D_BLOCK_Y {y}"]
            headers += [expand_includes(INCLUDE_DIR / "custom_grid.h")]
        source = parse_source(self.path, "\n".join([*headers, *lines, self._text]), types)
        return replace(
            source,
            block=math.prod(block) if block else source.block,
            generic=source.generic and not has_grid,  # a grid counts blocks of the size that was asked for
            is_independent=not _COOPERATION.search("\n".join([*lines, self.code])),
        )


def _c_type(name: str, dtype: torch.dtype) -> str:
    if dtype not in C_TYPES:
        raise TypeError(f"{name} cannot stand for {dtype}; declare that pointer as void*")
    return C_TYPES[dtype]


def _literal(name: str, value: Any) -> str:
    if name in ("BLOCK", "WAVE") or not name.isidentifier():
        raise ValueError(f"{name!r} cannot name a parameter" + ("; pass block=" if name == "BLOCK" else ""))
    if isinstance(value, float) and math.isfinite(value):
        return f"{float(value)!r}f"
    if isinstance(value, int) or (isinstance(value, str) and "\n" not in value):
        return str(int(value) if isinstance(value, bool) else value)
    raise TypeError(f"the parameter {name} must be a finite number, a line of code or a dtype, got {value!r}")
