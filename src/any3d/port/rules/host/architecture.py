"""Conditions on NVIDIA's own macros. ROCm leaves them undefined, so a kernel would silently take the host's branch."""

import re
from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.conditions import Directive, condition_value, directives_in, is_in_condition, needs_porting
from any3d.port.syntax import Project, SourceFile
from any3d.port.words import words

_MACRO = "__CUDA_ARCH__"
_ON_ROCM = 600  # as in architecture.h
_AMD = re.compile(rb"HIP|ROCM|AMDGCN|__gfx")
_COMMENT = re.compile(rb"(?s)/\*.*?\*/|//[^\n]*")
_VERSIONS = {
    "CUDA_VERSION": "hipify turns it into ROCm's version, such as 702",
    **dict.fromkeys(("CUDART_VERSION", "__CUDACC_VER_MAJOR__", "__NVCC__"), "it is undefined on ROCm"),
}


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    if not re.search("|".join([_MACRO, *_VERSIONS]).encode(), file.data):
        return
    for group in _groups(file):
        is_ported = any(_AMD.search(directive.condition.data) for directive in group)
        if not is_ported and needs_porting(file, max(group[0].start - 1, 0)):
            for place in range(len(group) - 1):
                yield from _architecture(file, group, place)
                yield from _versions(group[place])
    for word in words(file, [_MACRO]):
        if needs_porting(file, word.start) and not is_in_condition(file, word.start) and not word.is_macro_name:
            yield _edit(word.start)


def _groups(file: SourceFile) -> Iterator[list[Directive]]:
    """From each #if to its #endif."""
    begun: list[list[Directive]] = []
    for directive in directives_in(file.data):
        if directive.word.startswith("if"):
            begun.append([directive])
        elif begun:
            begun[-1].append(directive)
            if directive.word == "endif":
                yield begun.pop()


def _architecture(file: SourceFile, group: list[Directive], place: int) -> Iterator[Edit | Finding]:
    directive = group[place]
    if _MACRO.encode() not in directive.condition.data:
        return
    unported, ported = (condition_value(directive.condition, {_MACRO: value}) for value in (0, _ON_ROCM))
    if ported == 0 and condition_value(directive.condition, {_MACRO: 10 * _ON_ROCM}) != 0:
        if len(group) == 2 and _is_whole_body(file, group):
            yield Finding(directive.start, "this code is for newer NVIDIA cards only, and is left empty on ROCm")
            return
        yield Finding(directive.start, "ROCm takes the branch for older NVIDIA cards here (sm_60)", is_unsafe=False)
    if ported is None or unported is None or bool(ported) != bool(unported):
        line = file.data[directive.start : directive.end]
        yield from (_edit(directive.start + match.start()) for match in re.finditer(rf"\b{_MACRO}\b".encode(), line))


def _is_whole_body(file: SourceFile, group: list[Directive]) -> bool:
    before, after = (_COMMENT.sub(b"", text) for text in (file.data[: group[0].start], file.data[group[-1].end :]))
    return before.rstrip().endswith(b"{") and after.lstrip().startswith(b"}")


def _edit(start: int) -> Edit:
    return Edit(start, start + len(_MACRO), "ANY3D_CUDA_ARCH", "__CUDA_ARCH__", "architecture.h")


def _versions(directive: Directive) -> Iterator[Finding]:
    for name, fate in _VERSIONS.items():
        if re.search(rf"\b{name}\b".encode(), directive.condition.data):
            yield Finding(directive.start, f"see that the branch suits ROCm: this tests {name}, and {fate}", False)
