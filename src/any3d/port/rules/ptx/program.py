"""The text of an asm template, read as PTX."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TYPE = re.compile(r"[bsu](8|16|32|64|128)|b?f16(x2)?|[su]16x2|t?f32|f64|pred")
_PIECE = re.compile(r"\s*(?:([{}])|([^;]*);)")
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[%#\w$]+)\s+)?([a-z]\w*)((?:\s*\.[\w:]+)*)(.*)", re.DOTALL)
_DECLARATION = re.compile(r"\.reg\s*\.(\w+)\s+([^.].*)", re.DOTALL)
_MNEMONIC = re.compile(r"(^|[;:{\n])\s*(@\S+\s+)?(\.reg\b|[a-z][a-z0-9]*\.[a-zA-Z]|(trap|exit|brkpt)\s*;)")


class UnportableError(Exception):
    """Its message ends the sentence "this PTX is not ported: ..."."""


class Instruction(NamedTuple):
    guard: str
    """The predicate that it runs under, such as "!p", if any."""
    opcode: str
    suffixes: list[str]
    operands: list[str]
    """Without spaces. The asm statement's %1 is written "#1", since PTX's own names may begin with a percent sign."""

    @property
    def name(self) -> str:
        return ".".join([self.opcode, *self.suffixes])

    @property
    def types(self) -> list[str]:
        return [suffix for suffix in self.suffixes if _TYPE.fullmatch(suffix)]


class Declaration(NamedTuple):
    name: str
    copies: int | None
    """`t<3>` declares t0, t1 and t2."""


class Brace(NamedTuple):
    opens: bool


def without_comments(template: str) -> str:
    return re.sub(r"//[^\n]*|/\*.*?\*/", " ", template, flags=re.DOTALL).strip()


def looks_like_ptx(template: str) -> bool:
    """The mnemonics of x86 and of AMD's GPUs have no dots. `asm("llvm.amdgcn...")` names a built-in function."""
    return bool(_MNEMONIC.search(without_comments(template))) and not template.startswith("llvm.amdgcn")


def parse(template: str) -> Iterator[Instruction | Declaration | Brace]:
    text = re.sub(r"%(%|\d+)", lambda match: "%" if match[1] == "%" else f"#{match[1]}", without_comments(template))
    done = 0
    while done < len(text):
        if not (match := _PIECE.match(text, done)):
            raise UnportableError(f"{quoted(text[done:])} does not end with a semicolon")
        done = match.end()
        if match[1]:
            yield Brace(match[1] == "{")
        elif match[2].startswith("."):
            yield from _declarations(match[2].strip())
        elif match[2]:
            yield _instruction(match[2].strip())


def quoted(text: str) -> str:
    """For a message, as the template had it."""
    return f"`{' '.join(text.replace('#', '%').split())}`"


def _declarations(text: str) -> Iterator[Declaration]:
    if not (match := _DECLARATION.fullmatch(text)) or not _TYPE.fullmatch(match[1]) or match[1] == "b128":
        raise UnportableError(f"{quoted(text)} declares something other than scalar registers")
    for item in match[2].split(","):
        if not (name := re.fullmatch(r"\s*([%\w$]+)\s*(?:<(\d+)>)?\s*", item)):
            raise UnportableError(f"{quoted(text)} cannot be read")
        yield Declaration(name[1], int(name[2]) if name[2] else None)


def _instruction(text: str) -> Instruction:
    if re.match(r"[%=\w$]+\s*:(?!:)", text):
        raise UnportableError("it has labels and branches")
    if not (match := _INSTRUCTION.fullmatch(text)):
        raise UnportableError(f"{quoted(text)} cannot be read")
    guard, opcode, suffixes, operands = ("".join((group or "").split()) for group in match.groups())
    return Instruction(guard, opcode, suffixes.split(".")[1:], re.findall(r"\{[^}]*\}|[^,]+", operands))
