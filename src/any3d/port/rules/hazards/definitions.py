"""A project's functions, macros and constants, by name alone: overloads and namespaces are not told apart."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from any3d.port.conditions import is_compiled_for_rocm
from any3d.port.constants import evaluate
from any3d.port.syntax import Project, SourceFile, ancestors, walk
from any3d.port.words import Word, declarator_of, names_in, type_of, words

_DEEPEST_CONSTANT = 32  # a macro may name itself


class Definition(NamedTuple):
    file: SourceFile
    node: Node

    @property
    def is_function(self) -> bool:
        return self.node.type == "function_definition"

    @property
    def head(self) -> str:
        body = self.node.child_by_field_name("body") or self.node
        return self.file.between(self.node.start_byte, body.start_byte)

    @property
    def parameters(self) -> list[Node]:
        lists = walk(self.node.child_by_field_name("declarator") or self.node)
        found = next((node.named_children for node in lists if node.type == "parameter_list"), [])
        return [node for node in found if node.type != "comment"]


def last_name(node: Node | None) -> Node | None:
    """The name that a declarator declares, or that a callee such as `a::b<c>` or `a.b` ends in."""
    while node is not None and node.child_count:
        inner = (node.child_by_field_name(field) for field in ("declarator", "name", "field"))
        node = next(filter(None, inner), node.named_children[0] if node.type == "reference_declarator" else None)
    return node


class Definitions:
    def __init__(self, project: Project) -> None:
        self._named = defaultdict[str, list[Definition]](list)
        self._bodies = defaultdict[SourceFile, list[tuple[Definition, range]]](list)
        self._files = list(project.code())
        self._mentions = defaultdict[str, list[SourceFile]](list)
        self._around = functools.cache(self._find_around)
        for file in self._files:
            for text in names_in(file):
                self._mentions[text].append(file)
            for node in file.nodes("function_definition", "preproc_def", "preproc_function_def"):
                if (name := last_name(node)) and is_compiled_for_rocm(file, node.start_byte):
                    self._named[file.text(name)].append(definition := Definition(file, node))
                    if body := node.child_by_field_name("body" if definition.is_function else "value"):
                        self._bodies[file].append((definition, range(*body.byte_range)))

    def named(self, name: str, user: SourceFile) -> list[Definition]:
        """A file's own definitions hide those of other files."""
        found = self._named.get(name, [])
        return [each for each in found if each.file is user] or found

    def functions(self) -> list[Definition]:
        return [each for found in self._named.values() for each in found if each.is_function]

    def reaching(self, is_name: Callable[[str], object], is_sought: Callable[[Word], bool] = bool) -> set[Definition]:
        """The definitions with such a word in them, or in something that they use. A launch is not a use."""
        sought = {
            word for file in self._files for word in words(file, filter(is_name, names_in(file))) if is_sought(word)
        }
        found = {each for word in sought for each in self._around(word)}
        stack, followed = list(found), set[tuple[str, SourceFile, bool]]()
        while stack:
            users = set(self._users(stack.pop(), followed)) - found
            found |= users
            stack += users
        return found

    def _users(self, used: Definition, followed: set[tuple[str, SourceFile, bool]]) -> Iterator[Definition]:
        """A name may have hundreds of overloads, so its uses in each file are `followed` only once."""
        if "__global__" in used.head:
            return
        name = used.file.text(last_name(used.node) or used.node)
        homes = {each.file for each in self._named[name]}
        for file in self._mentions[name]:
            if (file is used.file or file not in homes) and (name, file, used.is_function) not in followed:
                followed.add((name, file, used.is_function))
                for word in words(file, [name]):
                    if not used.is_function or word.at(1).text in ("(", "<"):
                        yield from self._around(word)

    def _find_around(self, word: Word) -> list[Definition]:
        """Those that have the word in their bodies."""
        found = [each for each, body in self._bodies[word.file] if word.start in body]
        return found if is_compiled_for_rocm(word.file, word.start) else []

    def value(self, file: SourceFile, offset: int, text: str, depth: int = 0) -> int | None:
        """Of the expression `text` as it would be at a place, if literals, macros and constants decide it."""
        parsed = SourceFile("", f"int x = ({text}\n);".encode(errors="surrogateescape"))
        if parsed.has_errors or depth > _DEEPEST_CONSTANT:
            return None

        def value_of(node: Node) -> int | None:
            if node.type == "sizeof_expression":
                return size_of(parsed.text(node).removeprefix("sizeof").strip(" ()"))
            values = {self.value(*each, depth + 1) for each in self._meanings(file, offset, parsed.text(node))}
            return values.pop() if len(values) == 1 else None

        return evaluate(next(parsed.nodes("parenthesized_expression"), None), value_of)

    def _meanings(self, file: SourceFile, offset: int, name: str) -> list[tuple[SourceFile, int, str]]:
        if declarator := declarator_of(file, name, offset):
            return [(file, declarator.start_byte, _initializer(file, declarator))]
        macros = [(each.file, each.node.child_by_field_name("value")) for each in self.named(name, file)]
        found = [(other, body.start_byte, other.text(body)) for other, body in macros if body]
        constants = [
            (other, node) for other in self._files if (node := declarator_of(other, name, len(other.data) - 1))
        ]
        return found or [(other, node.start_byte, _initializer(other, node)) for other, node in constants]


def _initializer(file: SourceFile, declarator: Node) -> str:
    """Empty unless the variable keeps that value."""
    parent = next(ancestors(declarator))
    is_fixed = parent.type == "enumerator" or (
        parent.type == "init_declarator" and "const" in type_of(file, declarator)
    )
    value = parent.child_by_field_name("value")
    return file.text(value) if value and is_fixed else ""


_SIZES = {"bool": 1, "char": 1, "short": 2, "half": 2, "__half": 2, "int": 4, "float": 4, "double": 8, "size_t": 8}
_SIZES |= {"unsigned": 4, "long long": 8} | {f"int{8 * size}_t": size for size in (1, 2, 4, 8)}
_SIZES |= {f"{name}{n}": n * _SIZES[name] for name in ("char", "short", "int", "float", "double") for n in (2, 3, 4)}


def size_of(type_name: str) -> int | None:
    name = " ".join(type_name.split()).removeprefix("unsigned ")
    return _SIZES.get(name) or _SIZES.get(name.removeprefix("u"))


@functools.lru_cache(maxsize=1)
def definitions_of(project: Project) -> Definitions:
    return Definitions(project)
