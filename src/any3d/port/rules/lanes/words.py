"""Reading a name by the tokens around it, which works in macros and wherever else the structure is unknown."""

import functools
from collections.abc import Container, Iterator
from typing import NamedTuple

from tree_sitter import Node

from any3d.port.syntax import Project, SourceFile, ancestors

_NAMES = "identifier", "type_identifier", "field_identifier", "namespace_identifier"
_TYPES = *_NAMES, "primitive_type", "unsigned", "signed", "long", "short", "const", "volatile", "auto"
_BEFORE_EXPRESSIONS = "return", "else", "do", "case"
_SCOPES = "compound_statement", "function_definition", "field_declaration_list", "template_declaration"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Word(NamedTuple):
    file: SourceFile
    place: int
    """Within `file.tokens`."""

    @property
    def node(self) -> Node:
        return self.file.tokens[self.place]

    @property
    def start(self) -> int:
        return self.node.start_byte

    @property
    def end(self) -> int:
        return self.node.end_byte

    @property
    def text(self) -> str:
        """Empty beyond either end of the file."""
        return self.file.text(self.node) if 0 <= self.place < len(self.file.tokens) else ""

    def at(self, distance: int) -> "Word":
        return Word(self.file, self.place + distance)

    @property
    def is_member(self) -> bool:
        return self.at(-1).text in (".", "->")

    @property
    def is_macro_name(self) -> bool:
        return "".join(self.at(-1).text.split()) in ("#define", "#undef")

    @property
    def qualifiers(self) -> list["Word"]:
        """`a` and `b`, for the last word of `a::b::c`."""
        before = self.at(-2)
        if self.at(-1).text != "::" or not before.is_name or before.is_macro_name:
            return []
        return [*before.qualifiers, before]

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier() and self.node.type in _NAMES and self.text not in _BEFORE_EXPRESSIONS

    @property
    def declares_function(self) -> bool:
        """The grammar takes `a * f(b)` in a macro for a declaration, so a type before or a parameter after decides."""
        arguments = self.arguments()
        if not arguments:
            return arguments is not None and self.at(-1)._is_type and not self.at(-1).is_macro_name
        return len(first := arguments[0]) > 1 and first[0]._is_type and first[1]._is_type

    @property
    def _is_type(self) -> bool:
        return bool(self.text) and self.node.type in _TYPES and self.text not in _BEFORE_EXPRESSIONS

    def arguments(self, opener: str = "(") -> list[list["Word"]] | None:
        """What stands between the brackets after this word, which may be angle brackets. None if there are none."""
        if (word := self.at(1)).text != opener:
            return None
        awaited, arguments = [_CLOSERS.get(opener, ">")], [list[Word]()]
        while (text := (word := word.at(1)).text) not in ("", ";"):
            if text == ">>" and awaited[-2:] == [">", ">"]:
                awaited.pop()
            if text == awaited[-1] or (text == ">>" and awaited[-1] == ">"):
                awaited.pop()
            elif text in _CLOSERS or (text == "<" and awaited[-1] == ">"):
                awaited.append(_CLOSERS.get(text, ">"))
            if not awaited:
                return arguments if arguments[-1] else []
            if text == "," and len(awaited) == 1:
                arguments.append([])
            else:
                arguments[-1].append(word)
        return None


def words(file: SourceFile, names: Container[str]) -> Iterator[Word]:
    """Each place where the code, not a comment or a string, has one of the names."""
    return (Word(file, place) for name, places in _places(file).items() if name in names for place in places)


def names_in(file: SourceFile) -> list[str]:
    return list(_places(file))


@functools.lru_cache(maxsize=1024)
def _places(file: SourceFile) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, token in enumerate(file.tokens):
        if token.type in _NAMES:
            places.setdefault(file.text(token), []).append(place)
    return places


def is_projects_own(word: Word, project: Project) -> bool:
    """Whether the name means here what the project has declared, and not what the toolkit has."""
    if _is_defined(project, word.text):
        return True
    scopes = (_scope(other.node) for other in words(word.file, [word.text]) if _declares_variable(other.node))
    return any(scope.start_byte <= word.start < scope.end_byte for scope in scopes)


@functools.lru_cache(maxsize=64)
def _is_defined(project: Project, name: str) -> bool:
    found = (word for file in project.code() for word in words(file, [name]))
    return any(word.is_macro_name or word.declares_function for word in found)


def _declares_variable(name: Node) -> bool:
    parent = name.parent or name
    if parent.type == "enumerator":
        return parent.children[0] == name
    if parent.type == "pointer_declarator":  # which is how the grammar reads a product that is a macro's whole body
        return False
    return name in parent.children_by_field_name("declarator") or parent.type == "preproc_params"


def _scope(name: Node) -> Node:
    above = list(ancestors(name))
    return next((node for node in above if node.type in (*_SCOPES, "preproc_function_def")), above[-1])
