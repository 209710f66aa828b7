"""Loops that wait for another thread. On AMD no lane goes on past a loop until its whole wave has left it."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from any3d.port.changes import Finding
from any3d.port.rules.hazards.definitions import Definition, last_name
from any3d.port.syntax import Project, SourceFile, ancestors, walk
from any3d.port.words import type_of, words_within

_LOOPS = "while_statement", "do_statement", "for_statement"
_SWAP = re.compile(r"atomic(CAS|Exch)(_block|_system)?")
_READ_IF_ZERO = re.compile(r"atomic(Add|Or)(_block|_system)?")
_ONE_THREAD = re.compile(r"\(\s*(threadIdx\.x\s*==\s*0|!\s*threadIdx\.x)\s*(&&[^|]*)?\)")


def find(file: SourceFile, project: Project) -> Iterator[Finding]:
    for loop in file.nodes(*_LOOPS) if b"atomic" in file.data or b"volatile" in file.data else ():
        if not _is_counted(file, loop) and (_polls_atomically(file, loop) or _polls_volatile(file, loop)):
            if _is_for_one_thread(file, loop):
                reason = (
                    "one thread waits here. That is right if the thread it waits for is in another wave and running"
                )
                yield Finding(loop.start_byte, reason, is_unsafe=False)
            else:
                yield Finding(
                    loop.start_byte,
                    "this loop waits for another thread, as a spin lock does. The lanes of an AMD wave (up to 64) are "
                    "not scheduled apart, so it hangs if that thread is in the same wave. Use one atomic update, a "
                    "barrier, or a single waiting thread in each block",
                )


def _names(file: SourceFile, node: Node | None) -> set[str]:
    return {word.text for word in words_within(file, node) if not word.is_member} if node else set()


def _stepped(file: SourceFile, loop: Node) -> set[str]:
    """As by `i++` or `i += 2`."""
    steps = [node for node in walk(loop) if node.type in ("update_expression", "assignment_expression")]
    return {_variable(file, node.named_children[0]) for node in steps if node.children[1].type != "="}


def _changed(file: SourceFile, loop: Node) -> set[str]:
    changed = _stepped(file, loop)
    for node in walk(loop):
        if node.type == "assignment_expression":
            changed.add(_variable(file, node.children[0]))
        elif node.type == "init_declarator":
            changed |= _names(file, last_name(node))
        elif node.type == "expression_statement" and node.children[0].type == "call_expression":
            changed.add(_variable(file, node.children[0].children[0]))  # as in `cursor.advance();`
    return changed


def _variable(file: SourceFile, target: Node) -> str:
    """`a`, of `a.b`. For a store through a pointer it is no name at all."""
    return file.text(target).partition(".")[0]


def _is_counted(file: SourceFile, loop: Node) -> bool:
    return bool(_names(file, loop.child_by_field_name("condition")) & _stepped(file, loop))


def _polls_atomically(file: SourceFile, loop: Node) -> bool:
    """A retry with a fresh value, or a probe of another slot, changes an argument. A wait asks the same again."""
    calls = [node for node in walk(loop) if node.type == "call_expression" and _is_poll(file, node)]
    own = [call for call in calls if next(node for node in ancestors(call) if node.type in _LOOPS) == loop]
    return any(not _names(file, call.children[-1]) & _changed(file, loop) for call in own)


def _is_poll(file: SourceFile, call: Node) -> bool:
    name, arguments = file.text(last_name(call.children[0]) or call), call.children[-1].named_children
    is_read = _READ_IF_ZERO.fullmatch(name) and arguments and re.fullmatch(r"0[uUlL]*", file.text(arguments[-1]))
    return bool(is_read or _SWAP.fullmatch(name)) and next(ancestors(call)).type != "expression_statement"


def _polls_volatile(file: SourceFile, loop: Node) -> bool:
    condition, body = loop.child_by_field_name("condition"), loop.child_by_field_name("body")
    function = next((node for node in ancestors(loop) if node.type == "function_definition"), None)
    if not (condition and function and re.search("(?i)device|__global__", Definition(file, function).head)):
        return False
    names = [word.node for word in words_within(file, condition) if not word.is_member]
    is_volatile = "volatile" in file.text(condition) or any("volatile" in type_of(file, name) for name in names)
    in_body = _names(file, body)
    has_barrier = any("sync" in name for name in in_body)
    return is_volatile and not has_barrier and not in_body & _names(file, condition)


def _is_for_one_thread(file: SourceFile, loop: Node) -> bool:
    """`lane == 0` does not count, since a wave of 64 has two such lanes."""
    for node in ancestors(loop):
        condition, taken = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
        if condition and taken and loop.start_byte < taken.end_byte and _ONE_THREAD.fullmatch(file.text(condition)):
            return True
    return False
