"""CUDA's intrinsics that ROCm 7.2 lacks, or has with other bits."""

import functools
import re
from collections.abc import Iterator

from any3d.port import support
from any3d.port.changes import Edit, Finding
from any3d.port.conditions import is_compiled_for_rocm, is_in_condition, needs_porting
from any3d.port.syntax import Project, SourceFile
from any3d.port.words import words

_PORTED = re.compile(
    r"""__( f(add|sub|mul|sqrt|maf_ieee)_r[nzud] | f(div|rcp|maf)_r[zud] | d(add|sub|mul)_rn | frsqrt_rn | saturatef
    | (float|double)2u?(int|ll)_r[nzud] | dp4a | dp2a_(lo|hi)
    | v( (add|sub)(ss|us)? | (abs|neg)(ss)? | haddu | (absdiff|avg|min|max|sad)[su]
       | (cmp|set)(eq|ne|[lg][te][su]) )[24]
    )""",
    re.VERBOSE,
)
_STOOD_IN_FOR = re.compile(
    r"__(trap|nanosleep|ld(ca|cg|cs|cv|lu)|st(cg|cs|wb|wt))|atomic(Add|Sub|Min|Max|Inc|Dec|And|Or|Xor|Exch|CAS)_block"
)
_STAND_INS = "stand_ins.h"
_UNPORTED = {
    r"__cvta_\w+|__is(Global|Shared|Constant|Local)": "depends on NVIDIA's memory spaces",
    r"__barrier_sync(_count)?": "is a barrier for a part of a block",
    r"__(d(add|sub|mul|div|rcp|sqrt)|fma)_r[zud]": "rounds a double in one direction",
    r"__vi(add|b)?(min|max)3?_[su](32|16x2)(_relu)?": "is one of Hopper's dynamic programming functions",
    r"__f(add|mul|fma)2_r[nzud]": "is one of Blackwell's functions on pairs of floats",
}
_ANY = re.compile("|".join([_PORTED.pattern, _STOOD_IN_FOR.pattern, *_UNPORTED]).encode(), re.VERBOSE)


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    if _may_add_halves(file) and _STAND_INS not in support.headers_of(file):
        yield Edit(len(file.data), len(file.data), "", "intrinsic", _STAND_INS)
    for start, end, name in _mentions(file):
        if not needs_porting(file, start) or any(name in _own_definitions(other) for other in project.code()):
            continue
        if _PORTED.fullmatch(name):
            yield Edit(start, end, f"ANY3D_INTRINSIC({name[2:]})", "intrinsic", "intrinsics.h")
        elif _STOOD_IN_FOR.fullmatch(name) and _STAND_INS not in support.headers_of(file):
            yield Edit(start, start, "", "intrinsic", _STAND_INS)
        for pattern, reason in _UNPORTED.items():
            if re.fullmatch(pattern, name):
                yield Finding(start, f"ROCm lacks {name}, which {reason} and is not ported")


def _may_add_halves(file: SourceFile) -> bool:
    """Only a compiler knows the type of an argument, and an overload that is not needed does no harm."""
    adds = (word for word in words(file, ["atomicAdd"]) if needs_porting(file, word.start))
    return any(words(file, ["half", "half2", "__half", "__half2"])) and any(not add.declares_function for add in adds)


def _mentions(file: SourceFile) -> Iterator[tuple[int, int, str]]:
    for token in file.tokens if _ANY.search(file.data) else ():
        if _ANY.fullmatch(file.data, token.start_byte, token.end_byte) and not is_in_condition(file, token.start_byte):
            yield token.start_byte, token.end_byte, file.text(token)


@functools.lru_cache(maxsize=1024)
def _own_definitions(file: SourceFile) -> frozenset[str]:
    """A project that supplies one for ROCm keeps its own."""
    if not _ANY.search(file.data):
        return frozenset()
    nodes = file.nodes("preproc_def", "preproc_function_def", "function_declarator")
    names = (node.child_by_field_name("name") or node.child_by_field_name("declarator") for node in nodes)
    return frozenset(file.text(name) for name in names if name and is_compiled_for_rocm(file, name.start_byte))
