"""The files of an extension, parsed with tree-sitter's CUDA grammar. Every offset counts bytes of `SourceFile.data`."""

import functools
import posixpath
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

SOURCE_SUFFIXES = ".cu", ".cpp", ".cc", ".cxx"
CODE_SUFFIXES = *SOURCE_SUFFIXES, ".c", ".cuh", ".h", ".hpp", ".hh", ".hxx", ".inl", ".inc", ".ipp", ".tpp"

_CUDA = Language(tree_sitter_cuda.language())
_WHOLE_TOKENS = "string_literal", "raw_string_literal", "char_literal"
_INCLUDED_NAMES = "string_literal", "system_lib_string"
_INCLUDE = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)')

_Item = TypeVar("_Item", bound=Hashable)


def follow(starts: Iterable[_Item], step: Callable[[_Item], Iterable[_Item]]) -> list[_Item]:
    """The starts and all that `step` leads to from them, nearest first. Every walk of the includes uses this."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for item in found:  # which grows on the way
        found += (new := [other for other in dict.fromkeys(step(item)) if other not in seen])
        seen.update(new)
    return found


def included_names(data: bytes) -> list[str]:
    """Found without parsing, so one within a comment may be among them."""
    return [name.decode(errors="surrogateescape") for name in _INCLUDE.findall(data)]


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it, in the order of the text."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.children))


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        yield (node := node.parent)


class SourceFile:
    """`path` is relative to the tree, with forward slashes. `data` is in some encoding that extends ASCII."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data

    @property
    def is_code(self) -> bool:
        return self.path.lower().endswith(CODE_SUFFIXES)

    def parse(self) -> None:
        """Does now what the first rule would otherwise wait for."""
        if self.is_code:
            _ = self.tokens

    @functools.cached_property
    def _nodes(self) -> list[Node]:
        """The grammar leaves the body of a macro as one token, so each is parsed again by itself."""
        found = []
        for node in walk(Parser(_CUDA).parse(self.data).root_node):
            found.append(node)
            if node.type == "preproc_arg" and node.parent and node.parent.type.endswith("_def"):
                found += walk(Parser(_CUDA, included_ranges=[node.range]).parse(self.data).root_node)
        return found

    @property
    def has_errors(self) -> bool:
        """Whether some structure is unknown, as where a macro stands for a keyword or a brace."""
        return self._nodes[0].has_error

    def nodes(self, *types: str) -> Iterator[Node]:
        """In the order of the text, and within the bodies of macros too, where each has a root of its own."""
        return (node for node in self._nodes if node.type in types)

    @functools.cached_property
    def tokens(self) -> list[Node]:
        """All but the comments. They are there even where a macro has kept the parser from seeing the structure."""
        tokens: list[Node] = []
        for node in self._nodes:
            is_token = node.type in _WHOLE_TOKENS or not (node.child_count or node.type in ("comment", "preproc_arg"))
            if is_token and node.end_byte > node.start_byte >= (tokens[-1].end_byte if tokens else 0):
                tokens.append(node)
        return tokens

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def between(self, start: int, end: int) -> str:
        """Bytes that are not UTF-8 come through an `Edit` unchanged."""
        return self.data[start:end].decode(errors="surrogateescape")

    def line(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1

    def includes(self) -> list[tuple[Node, str]]:
        """The path of each #include, and the name in it."""
        return self._includes

    @functools.cached_property
    def _includes(self) -> list[tuple[Node, str]]:
        paths = (node.child_by_field_name("path") for node in self.nodes("preproc_include"))
        return [(path, self.text(path)[1:-1]) for path in paths if path and path.type in _INCLUDED_NAMES]


class Project:
    """All the files, for rules that follow a name from one to another."""

    def __init__(self, files: Mapping[str, SourceFile]) -> None:
        self.files = files

    def code(self) -> Iterator[SourceFile]:
        return (file for file in self.files.values() if file.is_code)

    def included(self, file: SourceFile) -> list[SourceFile]:
        return [other for _, name in file.includes() for other in self.resolve(file, name)]

    def resolve(self, includer: SourceFile, name: str) -> list[SourceFile]:
        """The files that an #include may mean. The include path is the build's, so any folder may be on it."""
        name = name.replace("\\", "/")
        if beside := self.files.get(posixpath.normpath(posixpath.join(posixpath.dirname(includer.path), name))):
            return [beside]
        namesakes = self._by_base_name.get(posixpath.basename(name), [])
        return [file for file in namesakes if f"/{file.path}".endswith(f"/{name}")]

    @functools.cached_property
    def _by_base_name(self) -> dict[str, list[SourceFile]]:
        found: dict[str, list[SourceFile]] = {}
        for path, file in self.files.items():
            found.setdefault(posixpath.basename(path), []).append(file)
        return found
