"""Which parts of a file the preprocessor keeps for ROCm and for NVIDIA, as far as the vendors' own macros decide it."""

import bisect
import functools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tree_sitter import Node

from any3d.port.constants import evaluate
from any3d.port.syntax import SourceFile

# 0 stands for a macro that is not defined. PyTorch's hipify turns __CUDACC__ into __HIPCC__, and a host compiler
# defines neither, so both stay unknown on ROCm. It leaves __CUDA_ARCH__ alone.
_AMD_PLATFORM = "USE_ROCM", "__HIP_PLATFORM_AMD__"
_AMD_COMPILER = "__HIPCC__", "__HIP__", "__HIPCC_RTC__", "__HIP_DEVICE_COMPILE__", "__HIP_PLATFORM_HCC__", "__AMDGCN__"
_AMD_VERSION = "ROCM_VERSION", "HIP_VERSION", "HIP_VERSION_MAJOR", "TORCH_HIP_VERSION"
_NVIDIA = "__CUDA_ARCH__", "__NVCC__", "__CUDACC_VER_MAJOR__", "__HIP_PLATFORM_NVIDIA__", "__HIP_PLATFORM_NVCC__"
_ON_ROCM = dict.fromkeys(_AMD_PLATFORM, 1) | dict.fromkeys(_NVIDIA, 0)
_ON_NVIDIA = dict.fromkeys(_AMD_PLATFORM + _AMD_COMPILER + _AMD_VERSION, 0)

# A directive in the middle of a statement is an error to the grammar, so these are found without it. Comments and
# literals are matched only to be passed over.
_DIRECTIVE = re.compile(
    rb"""/\*.*?\*/ | //(?:\\\r?\n|[^\n])* | R"(?P<fence>\w*)\(.*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'
    | (?:^|\A\xef\xbb\xbf)[ \t]*\#[ \t]*(?P<word>(?:el)?if(?:n?def)?|else|endif)\b
      (?P<rest>(?:/\*.*?\*/|\\\r?\n|(?!//)[^\n])*)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class Directive(NamedTuple):
    start: int
    end: int
    word: str
    condition: SourceFile


class _Excluded(NamedTuple):
    """Where exclusion begins and ends, by turns."""

    on_rocm: list[int]
    on_nvidia: list[int]
    as_conditions: list[int]


def is_compiled_for_rocm(file: SourceFile, offset: int) -> bool:
    """False only where the conditions around the place certainly exclude it."""
    return not _is_within(_excluded(file).on_rocm, offset)


def is_written_for_rocm(file: SourceFile, offset: int) -> bool:
    """Whether the place is for ROCm alone, so that its author has ported it already."""
    return is_compiled_for_rocm(file, offset) and _is_within(_excluded(file).on_nvidia, offset)


def needs_porting(file: SourceFile, offset: int) -> bool:
    """Whether the place may be compiled for both vendors."""
    return is_compiled_for_rocm(file, offset) and not is_written_for_rocm(file, offset)


def is_in_condition(file: SourceFile, offset: int) -> bool:
    """Whether the place is on the line of an #if or its kin."""
    return _is_within(_excluded(file).as_conditions, offset)


def _is_within(bounds: list[int], offset: int) -> bool:
    return bisect.bisect_right(bounds, offset) % 2 == 1


@functools.lru_cache(maxsize=1024)
def _excluded(file: SourceFile) -> _Excluded:
    directives = list(directives_in(file.data))
    lines = [bound for directive in directives for bound in (directive.start, directive.end)]
    return _Excluded(_bounds(directives, _ON_ROCM), _bounds(directives, _ON_NVIDIA), lines)


def directives_in(data: bytes) -> Iterator[Directive]:
    for match in _DIRECTIVE.finditer(data):
        if match["word"]:
            word, rest = match["word"].decode(), re.sub(rb"(?s)/\*.*?\*/|\\\r?\n", b" ", match["rest"]).strip()
            if word.endswith("def"):
                rest = (b"!" if word.endswith("ndef") else b"") + b"defined(%b)" % rest
            condition = SourceFile("", b"#if %b\n#endif\n" % (b"1" if word == "else" else rest))
            yield Directive(match.start(), match.end(), word, condition)


def _bounds(directives: list[Directive], macros: Mapping[str, int]) -> list[int]:
    bounds: list[int] = []
    groups: list[tuple[bool, bool]] = []  # whether this branch is excluded, and whether all later ones are
    for start, end, word, condition in directives:
        is_settled = groups.pop()[1] if groups and not word.startswith("if") else False
        if any(is_out for is_out, _ in groups) != len(bounds) % 2:
            bounds.append(start)
        if word != "endif":
            value = condition_value(condition, macros)
            groups.append((is_settled or value == 0, is_settled or bool(value)))
        if any(is_out for is_out, _ in groups) != len(bounds) % 2:
            bounds.append(end)
    return bounds


def condition_value(condition: SourceFile, macros: Mapping[str, int]) -> int | None:
    def value_of(node: Node) -> int | None:
        return macros.get(condition.text(node.named_children[0] if node.type == "preproc_defined" else node))

    if condition.has_errors:
        return None
    return evaluate(next(condition.nodes("preproc_if")).child_by_field_name("condition"), value_of)
