"""The asm statements of a file. They are read from its tokens, since macros can hide them from the grammar."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from any3d.port.syntax import SourceFile

_KEYWORDS = "asm", "__asm", "__asm__"
_QUALIFIER = re.compile(r"(__)?(volatile|inline|goto)(__)?")
_STRING = re.compile(r'"(?P<plain>.*)"|R"(?P<fence>[^(]*)\((?P<raw>.*)\)(?P=fence)"', re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": "", "\r\n": "", '"': '"', "\\": "\\"}


class Token(NamedTuple):
    text: str
    start: int
    end: int


class Operand(NamedTuple):
    constraint: str
    expression: str
    """On one line, without comments."""


class Statement(NamedTuple):
    start: int
    end: int
    wrapper: str
    """The macro or function that it is an argument of, if any."""
    template: str
    """As much of it as is written in string literals."""
    operands: Sequence[Operand] = ()
    clobbers_memory: bool = False
    obstacle: str = ""
    """Why it cannot be read in full, if it cannot."""


def statements(file: SourceFile) -> Iterator[Statement]:
    tokens = [Token(file.text(node), node.start_byte, node.end_byte) for node in file.tokens]
    tokens = [token for token in tokens if token.text.strip()]
    callers = [""]
    for place, token in enumerate(tokens):
        if token.text == "(":
            callers.append(tokens[place - 1].text)
        elif token.text == ")" and len(callers) > 1:
            callers.pop()
        elif token.text in _KEYWORDS and not _is_respelled(tokens, place):
            yield from _read(tokens, place, callers[-1])


def _is_respelled(tokens: list[Token], place: int) -> bool:
    """As in `#define asm __asm__` and `#ifndef asm`."""
    before = [token.text for token in tokens[max(place - 2, 0) : place]] or [""]
    return before[-1] in _KEYWORDS or re.fullmatch(r"#\s*(define|undef|ifn?def)", before[-1]) is not None


def _read(tokens: list[Token], place: int, wrapper: str) -> Iterator[Statement]:
    keyword, opening = tokens[place], place + 1
    while opening < len(tokens) and _QUALIFIER.fullmatch(tokens[opening].text):
        opening += 1
    if (closing := _closing(tokens, opening)) is None:
        if keyword.text != "__asm":  # which begins Microsoft's x86 blocks
            obstacle = "its template and operands do not follow it, as where a macro stands for the keyword"
            yield Statement(keyword.start, keyword.end, wrapper, "", obstacle=obstacle)
        return
    inside = tokens[opening + 1 : closing]
    template, outputs, inputs, clobbers = [*_split(inside, ":"), [], [], []][:4]
    pieces = [_string(token) for token in template]
    operands = [_operand(group) for section in (outputs, inputs) for group in _split(section, ",") if group]
    obstacle = ""
    if any(re.match(r"#\s*(if|el|endif)", token.text) for token in inside):
        obstacle = "it has preprocessor conditions inside it"
    elif None in pieces:
        obstacle = "its template is not made of string literals alone"
    elif None in operands:
        obstacle = 'its operands are not all written as "constraint"(expression)'
    text, known = "".join(filter(None, pieces)), list(filter(None, operands))
    clobbers_memory = any(token.text == '"memory"' for token in clobbers)
    yield Statement(keyword.start, tokens[closing].end, wrapper, text, known, clobbers_memory, obstacle)


def _closing(tokens: Sequence[Token], opening: int) -> int | None:
    """The place of the parenthesis that closes the one at `opening`, if that is one."""
    depth = 0
    for place in range(opening, len(tokens)):
        depth += (tokens[place].text == "(") - (tokens[place].text == ")")
        if depth <= 0:
            return place if place > opening else None
    return None


def _split(tokens: Sequence[Token], separator: str) -> list[list[Token]]:
    """Outside parentheses. Two colons may have been read as one token."""
    groups, depth = [list[Token]()], 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if depth == 0 and set(token.text) == {separator}:
            groups += ([] for _ in token.text)
        else:
            groups[-1].append(token)
    return groups


def _string(token: Token) -> str | None:
    if not (match := _STRING.fullmatch(token.text)):
        return None
    if match["raw"] is not None:
        return match["raw"]
    return re.sub(r"\\(\r\n|.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), match["plain"], flags=re.DOTALL)


def _operand(tokens: Sequence[Token]) -> Operand | None:
    if tokens[0].text == "[":  # a name, which only other assemblers' templates use
        tokens = tokens[3:]
    if len(tokens) < 4 or (constraint := _string(tokens[0])) is None or _closing(tokens, 1) != len(tokens) - 1:
        return None
    inside = tokens[2:-1]
    spaced = (" " * (token.start > before.end) + token.text for before, token in zip(tokens[1:], inside, strict=False))
    return Operand(constraint, "".join(spaced).strip())
