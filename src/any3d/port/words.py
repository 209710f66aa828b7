"""Reading a name by the tokens around it, which works in macros and wherever else the structure is unknown."""

import bisect
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from any3d.port.syntax import Project, SourceFile, ancestors

_NAMES = "identifier", "type_identifier", "field_identifier", "namespace_identifier"
_TYPES = *_NAMES, "primitive_type", "unsigned", "signed", "long", "short", "const", "volatile", "auto"
_BEFORE_EXPRESSIONS = "return", "else", "do", "case"
_SCOPES = "compound_statement", "function_definition", "field_declaration_list", "template_declaration"
_NAMING_PARENTS = "preproc_params", "reference_declarator"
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


def words(file: SourceFile, names: Iterable[str]) -> Iterator[Word]:
    """Each place where the code, not a comment or a string, has one of the names."""
    return (Word(file, place) for name in names for place in _places(file).get(name, ()))


def words_within(file: SourceFile, node: Node) -> list[Word]:
    """The names in a node, which may be the definition of a macro."""
    first, end = (bisect.bisect_left(file.tokens, at, key=lambda token: token.start_byte) for at in node.byte_range)
    return [Word(file, place) for place in range(first, end) if file.tokens[place].type in _NAMES]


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
    return _is_defined(project, word.text) or declarator_of(word.file, word.text, word.start) is not None


def declarator_of(file: SourceFile, name: str, offset: int) -> Node | None:
    """The name in the last declaration in this file of a variable or parameter that is in scope at the place."""
    in_scope = [node for node, scope in _declarators(file, name) if scope.start_byte <= offset < scope.end_byte]
    return next((node for node in reversed(in_scope) if node.start_byte <= offset), in_scope[0] if in_scope else None)


def type_of(file: SourceFile, name: Node) -> str:
    """What stands before a variable's name where it is declared. Empty if that is not in this file."""
    declarator = declarator_of(file, file.text(name), name.start_byte)
    above = ancestors(declarator) if declarator else ()
    declaration = next((node for node in above if node.type.endswith("declaration")), None)
    return file.between(declaration.start_byte, declarator.start_byte) if declaration and declarator else ""


@functools.lru_cache(maxsize=4096)
def _declarators(file: SourceFile, name: str) -> list[tuple[Node, Node]]:
    """Each with its scope."""
    return [(word.node, _scope(word.node)) for word in words(file, [name]) if _declares_variable(word.node)]


@functools.lru_cache(maxsize=64)
def _is_defined(project: Project, name: str) -> bool:
    found = (word for file in project.code() for word in words(file, [name]))
    return any(word.is_macro_name or word.declares_function for word in found)


def _declares_variable(name: Node) -> bool:
    parent = name.parent or name
    if parent.type == "enumerator":
        return parent.children[0] == name
    if parent.type == "pointer_declarator" and parent.parent and parent.parent.has_error:
        return False  # a product that is the whole body of a macro
    return name in parent.children_by_field_name("declarator") or parent.type in _NAMING_PARENTS


def _scope(name: Node) -> Node:
    above = list(ancestors(name))
    return next((node for node in above if node.type in (*_SCOPES, "preproc_function_def")), above[-1])
