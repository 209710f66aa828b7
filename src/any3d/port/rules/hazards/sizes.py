"""Sizes that NVIDIA's runtime accepts and AMD's refuses."""

import math
from collections.abc import Iterator

from tree_sitter import Node

from any3d.port.changes import Finding
from any3d.port.conditions import is_compiled_for_rocm
from any3d.port.rules.hazards.definitions import definitions_of, last_name, size_of
from any3d.port.syntax import Project, SourceFile, ancestors, walk
from any3d.port.words import Word, words

_MOST_ROWS = 1 << 16  # copies are known to fail from about a million rows, but the limit is not documented
_MOST_SHARED_BYTES = 1 << 16
_HEIGHT_ARGUMENT = {"cudaMemcpy2D": 5, "cudaMemcpy2DAsync": 5, "cudaMemset2D": 4, "cudaMemset2DAsync": 4}


def find(file: SourceFile, project: Project) -> Iterator[Finding]:
    yield from _tall_copies(file, project)
    yield from _dynamic_shared_memory(file, project)
    yield from _static_shared_memory(file, project)


def _text(argument: list[Word]) -> str:
    return argument[0].file.between(argument[0].start, argument[-1].end) if argument else ""


def _tall_copies(file: SourceFile, project: Project) -> Iterator[Finding]:
    for word in words(file, _HEIGHT_ARGUMENT):
        arguments, place = word.arguments() or [], _HEIGHT_ARGUMENT[word.text]
        if len(arguments) > place and not word.declares_function and not word.is_member:
            height = " ".join(_text(arguments[place]).split())
            rows = definitions_of(project).value(file, word.start, _text(arguments[place]))
            if rows is None or rows > _MOST_ROWS:
                yield Finding(
                    word.start,
                    f"{word.text} has `{height}` rows. ROCm refuses about a million or more, and the error may show "
                    f"only in a later call. Use a kernel or a 1-D call, or go by at most {_MOST_ROWS} rows at a time",
                )


def _dynamic_shared_memory(file: SourceFile, project: Project) -> Iterator[Finding]:
    for word in words(file, ["cudaFuncSetAttribute"]):
        *_, attribute, size = "", "", *map(_text, word.arguments() or [])
        if attribute == "cudaFuncAttributeMaxDynamicSharedMemorySize":
            known = definitions_of(project).value(file, word.start, size)
            if known is None:
                reason = f"most AMD GPUs refuse the launch if `{' '.join(size.split())}` is more than 64 KB"
                yield Finding(word.start, reason, is_unsafe=False)
            elif known > _MOST_SHARED_BYTES:
                yield _too_much_shared(word.start, known)


def _static_shared_memory(file: SourceFile, project: Project) -> Iterator[Finding]:
    """What cannot be computed counts as nothing. A name counts once, as it may be declared under #if and #else."""
    sizes: dict[Node, dict[str, int]] = {}
    for token in file.tokens if b"__shared__" in file.data else ():
        if file.text(token) == "__shared__" and is_compiled_for_rocm(file, token.start_byte):
            above = {node.type: node for node in reversed(list(ancestors(token)))}
            if "declaration" in above and "function_definition" in above:
                sizes.setdefault(above["function_definition"], {}).update(_sizes(file, project, above["declaration"]))
    for function, by_name in sizes.items():
        if sum(by_name.values()) > _MOST_SHARED_BYTES:
            yield _too_much_shared(function.start_byte, sum(by_name.values()))


def _sizes(file: SourceFile, project: Project, declaration: Node) -> Iterator[tuple[str, int]]:
    element = size_of(file.text(declaration.child_by_field_name("type") or declaration)) or 0
    for declarator in declaration.children_by_field_name("declarator"):
        extents = [node.child_by_field_name("size") for node in walk(declarator) if node.type == "array_declarator"]
        values = [node and definitions_of(project).value(file, node.start_byte, file.text(node)) for node in extents]
        yield file.text(last_name(declarator) or declarator), element * math.prod(value or 0 for value in values)


def _too_much_shared(offset: int, size: int) -> Finding:
    reason = f"this takes {size} bytes of shared memory or more, and most AMD GPUs give a block {_MOST_SHARED_BYTES}"
    return Finding(offset, f"{reason}. Use smaller tiles on ROCm")
