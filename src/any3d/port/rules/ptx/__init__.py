"""Inline PTX gets portable code with the same bits beside it, and so do the intrinsics that ROCm lacks."""

import re
from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.conditions import is_compiled_for_rocm
from any3d.port.rules import intrinsics
from any3d.port.rules.ptx.program import UnportableError, looks_like_ptx
from any3d.port.rules.ptx.statements import Statement, statements
from any3d.port.rules.ptx.translation import translate
from any3d.port.syntax import Project, SourceFile

_PORTED, _UNPORTED = "ANY3D_PTX", "ANY3D_UNPORTED_PTX"


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    yield from intrinsics.rewrite(file, project)
    for statement in statements(file) if b"asm" in file.data else ():
        if statement.wrapper != _PORTED and _may_be_ptx(statement) and is_compiled_for_rocm(file, statement.start):
            yield from _port(file, statement)


def _may_be_ptx(statement: Statement) -> bool:
    if not all(re.fullmatch(r"[=+&]*[rlhfdniqC]|\d+", operand.constraint) for operand in statement.operands):
        return False
    is_for_amd = re.match(r"\s*(v|s|ds|buffer|global|flat)_", statement.template)
    return looks_like_ptx(statement.template) or (bool(statement.obstacle) and not is_for_amd)


def _port(file: SourceFile, statement: Statement) -> Iterator[Edit | Finding]:
    start, end, original = statement.start, statement.end, file.between(statement.start, statement.end)
    if statement.obstacle:
        yield Finding(start, f"this asm may be PTX, and is not ported: {statement.obstacle}")
        return
    try:
        code, uses_lanes = translate(statement, _is_in_macro(file, start))
    except UnportableError as error:
        yield Finding(start, f"this PTX is not ported: {error}")
        if statement.wrapper != _UNPORTED and ";" in statement.template:
            yield Edit(start, end, f"{_UNPORTED}({original})", "inline PTX marked as unported", "ptx.h")
    else:
        yield Edit(
            start, end, f"{_PORTED}(({code}), {original})", "inline PTX", "ptx_lanes.h" if uses_lanes else "ptx.h"
        )


def _is_in_macro(file: SourceFile, offset: int) -> bool:
    start = file.data.rfind(b"\n", 0, offset)
    while start > 0 and file.data.endswith((b"\\", b"\\\r"), 0, start):
        start = file.data.rfind(b"\n", 0, start)
    return file.data[start + 1 : offset].lstrip().startswith(b"#")
