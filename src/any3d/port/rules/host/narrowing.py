"""Braces that narrow a value, such as {n * 2, v.size()}. nvcc and g++ warn and convert it, and clang refuses.

Only a compiler knows the types, so no cast is added: clang is told to convert as the others do.
"""

import functools
from collections.abc import Iterator

from tree_sitter import Node

from any3d.port import support
from any3d.port.changes import Edit
from any3d.port.conditions import needs_porting
from any3d.port.reach import is_renamed, reached
from any3d.port.syntax import SOURCE_SUFFIXES, Project, SourceFile, walk
from any3d.port.words import type_of, words

_HEADER = "narrowing.h"
_SIGNED = {"int", "short", "long", "int32_t", "int64_t"}
_TAKE_SIZES = {"empty", "zeros", "ones", "full", "view", "reshape", "expand", "resize_"}


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit]:
    """In the source, so that it holds for all that the source includes."""
    is_candidate = file.path.endswith(SOURCE_SUFFIXES) and _HEADER not in support.headers_of(file)
    if not is_candidate or not is_renamed(file, project) or _is_program(file):
        return
    if any(map(_may_narrow, reached(file, project))):
        yield Edit(len(file.data), len(file.data), "", "narrowing in braces", _HEADER)


def _is_program(file: SourceFile) -> bool:
    """A vendored library brings hundreds of tests and samples, which are no part of the extension."""
    return not file.path.endswith(".cu") and any(word.at(-1).text == "int" for word in words(file, ["main"]))


@functools.lru_cache(maxsize=4096)
def _may_narrow(file: SourceFile) -> bool:
    return any(
        needs_porting(file, braces.start_byte) and not all(_is_exact(file, item, braces) for item in _items(braces))
        for braces in file.nodes("initializer_list")
    )


def _items(node: Node) -> list[Node]:
    return [item for item in node.named_children if item.type not in ("comment", "initializer_list")]


def _is_exact(file: SourceFile, item: Node, braces: Node) -> bool:
    """Literals pass, since one that does not fit is an error to g++ too, and so do addresses."""
    leaves = (node for node in walk(item) if node.is_named and not node.type.endswith("_expression"))
    if file.text(item)[0] in "&\"'" or all(node.type in ("number_literal", "true", "false") for node in leaves):
        return True
    return _is_shape(file, braces) and _is_signed(file, item)


def _is_shape(file: SourceFile, braces: Node) -> bool:
    """Whether these are a tensor's sizes, which are int64_t."""
    call = braces.parent and braces.parent.parent
    function = call and call.child_by_field_name("function")
    return bool(function and file.text(function).replace(".", ":").rpartition(":")[2] in _TAKE_SIZES)


def _is_signed(file: SourceFile, node: Node) -> bool:
    if node.type in ("binary_expression", "parenthesized_expression"):
        return all(_is_signed(file, item) for item in _items(node))
    if node.type == "identifier":
        return " ".join(word for word in type_of(file, node).split() if word != "const") in _SIGNED
    if node.type == "call_expression":  # a tensor's size(dim), and not a container's size()
        function, arguments = node.children[0], node.children[-1]
        return file.text(function).endswith(".size") and bool(arguments.named_child_count)
    return node.type == "number_literal" and file.text(node).isdigit()
