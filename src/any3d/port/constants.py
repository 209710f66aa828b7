"""The values of constant integer expressions. None stands for one that is not known."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

_UNARY: dict[str, Callable[[int], int]] = {"!": operator.not_, "-": operator.neg, "+": operator.pos, "~": operator.inv}
_BINARY: dict[str, Callable[[int, int], int | None]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if a >= 0 < b else None,
    "%": lambda a, b: a % b if a >= 0 < b else None,
    "<<": lambda a, b: a << b if 0 <= b < 64 else None,
    ">>": lambda a, b: a >> b if 0 <= b < 64 else None,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_INTEGER = re.compile(rb"([+-]?(?:0x[\da-f]+|0b[01]+|[1-9]\d*)|(0[0-7]*))[ul]*")


def evaluate(node: Node | None, value_of: Callable[[Node], int | None]) -> int | None:
    """`value_of` is asked about all that is neither a literal nor an operator."""
    if node is None:
        return None
    if node.type == "number_literal":
        match = _INTEGER.fullmatch((node.text or b"").lower().replace(b"'", b""))
        return int(match[1], 8 if match[2] else 0) if match else None
    if node.type in ("true", "false"):
        return int(node.type == "true")
    if node.type not in ("parenthesized_expression", "unary_expression", "binary_expression"):
        return value_of(node)
    values = [evaluate(child, value_of) for child in node.named_children if child.type != "comment"]
    sign = node.child_by_field_name("operator")
    return _apply(sign.type, values) if sign else values[0] if len(values) == 1 else None


def _apply(sign: str, values: list[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    if sign in ("&&", "||"):
        decisive = sign == "||"
        return int(decisive) if decisive in map(bool, known) else int(not decisive) if known == values else None
    if known == values and len(known) == 1 and sign in _UNARY:
        return _UNARY[sign](*known)
    return _BINARY[sign](*known) if known == values and len(known) == 2 and sign in _BINARY else None
