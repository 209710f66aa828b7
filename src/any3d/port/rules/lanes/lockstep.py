"""Lanes that pass values through memory with no __syncwarp, and count on coming together again after an `if`."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from any3d.port.changes import Edit
from any3d.port.rules.lanes.intrinsics import HEADER
from any3d.port.syntax import SourceFile, walk
from any3d.port.words import names_in, type_of, words_within

_STATEMENTS = "if_statement", "expression_statement", "declaration"
_WRAPPERS = "parenthesized_expression", "cast_expression", "pointer_expression", "subscript_expression"


class _Access(NamedTuple):
    name: str
    is_write: bool
    is_atomic: bool
    is_volatile: bool


def rewrite(file: SourceFile) -> Iterator[Edit]:
    if b"volatile" not in file.data and not any(name.startswith("atomic") for name in names_in(file)):
        return
    for block in file.nodes("compound_statement"):
        for first, second in itertools.pairwise(node for node in block.named_children if node.type != "comment"):
            if _may_part(file, first, second) and _meet_in_memory(file, first, second):
                yield Edit(first.end_byte, first.end_byte, " any3d_port::keep_in_step();", "lanes in step", HEADER)


def _may_part(file: SourceFile, *pair: Node) -> bool:
    """One of the two is a branch, and their author has put no barrier into either."""
    is_sound = all(node.type in _STATEMENTS and not node.has_error for node in pair)
    names = (word.text for node in pair for word in words_within(file, node))
    has_branch = any(node.type == "if_statement" for node in pair)
    return is_sound and has_branch and not any("syncwarp" in name or "syncthreads" in name for name in names)


def _meet_in_memory(file: SourceFile, first: Node, second: Node) -> bool:
    return any(
        a.name == b.name and (a.is_write or b.is_write) and (a.is_atomic != b.is_atomic or a.is_volatile)
        for a, b in itertools.product(set(_accesses(file, first)), set(_accesses(file, second)))
    )


def _accesses(file: SourceFile, statement: Node) -> Iterator[_Access]:
    for node in walk(statement):
        if node.type == "identifier" and (place := _place_of(node)).parent:
            is_atomic, is_volatile = _is_atomics_target(file, place), "volatile" in type_of(file, node)
            if is_atomic or _is_in_memory(file, node, place):
                is_write = place.parent.type == "update_expression" or _is_assigned(place)
                yield _Access(file.text(node), is_atomic or is_write, is_atomic, is_volatile and not is_atomic)


def _place_of(name: Node) -> Node:
    """`*name`, `&name[i]` and the like."""
    while name.parent and name.parent.type in _WRAPPERS:
        name = name.parent
    return name


def _is_assigned(place: Node) -> bool:
    return bool(place.parent and place.parent.type == "assignment_expression" and not place.prev_sibling)


def _is_atomics_target(file: SourceFile, place: Node) -> bool:
    arguments = place.parent
    callee = arguments.prev_sibling if arguments and arguments.type == "argument_list" else None
    return bool(callee and not place.prev_named_sibling and file.text(callee).lstrip(":").startswith("atomic"))


def _is_in_memory(file: SourceFile, name: Node, place: Node) -> bool:
    text = file.text(place)
    return not text.startswith("&") and (text.startswith("*") or "[" in text or "__shared__" in type_of(file, name))
