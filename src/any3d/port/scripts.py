"""The Python files of an extension, parsed and never run."""

import ast
import codecs
import io
import itertools
import tokenize
import warnings
from collections.abc import Iterator

CPP_EXTENSION = "torch.utils.cpp_extension"
BUILDERS = tuple(f"{CPP_EXTENSION}.{name}" for name in ("CUDAExtension", "load", "load_inline"))

_TRUE_ON_ROCM = {"torch.version.hip": True, "torch.version.cuda": False, f"{CPP_EXTENSION}.IS_HIP_EXTENSION": True}


class Script:
    """Raises SyntaxError where Python would."""

    def __init__(self, data: bytes) -> None:
        self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(data)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error
        self._lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        first = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        self._starts = list(itertools.accumulate(map(len, self._lines), initial=first))
        self.imports = dict(self._imports())

    def _imports(self) -> Iterator[tuple[str, str]]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    package = alias.name.partition(".")[0]
                    yield (alias.asname, alias.name) if alias.asname else (package, package)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if alias.name != "*":
                        yield alias.asname or alias.name, f"{node.module}.{alias.name}"
                    elif node.module == CPP_EXTENSION:
                        yield from ((name.rpartition(".")[2], name) for name in BUILDERS)

    def full_name(self, node: ast.AST) -> str | None:
        """The dotted name of something imported, whatever the script calls it."""
        if isinstance(node, ast.Attribute):
            return (owner := self.full_name(node.value)) and f"{owner}.{node.attr}"
        return self.imports.get(node.id) if isinstance(node, ast.Name) else None

    def uses(self, *full_names: str) -> list[ast.expr]:
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name | ast.Attribute))
        found = (node for node in names if isinstance(node.ctx, ast.Load) and self.full_name(node) in full_names)
        return sorted(found, key=self.start)

    def start(self, node: ast.expr | ast.stmt | ast.alias) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr | ast.stmt | ast.alias) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def _offset(self, line: int, column: int) -> int:
        """`ast` counts the bytes of the line in UTF-8, whatever the file's encoding."""
        before = self._lines[line - 1].decode(self._encoding, "surrogateescape").encode(errors="surrogateescape")
        text = before[:column].decode(errors="surrogateescape")
        return self.line_start(line) + len(text.encode(self._encoding, "surrogateescape"))

    def nodes_on_rocm(self) -> Iterator[ast.AST]:
        """All but the branches that the script itself keeps from ROCm."""
        stack: list[ast.AST] = [self.tree]
        while stack:
            yield (node := stack.pop())
            if isinstance(node, ast.If | ast.IfExp) and (is_true := self._on_rocm(node.test)) is not None:
                taken = node.body if is_true else node.orelse
                stack += taken if isinstance(taken, list) else [taken]
            else:
                stack += ast.iter_child_nodes(node)

    def _on_rocm(self, test: ast.expr) -> bool | None:
        match test:
            case (
                ast.UnaryOp(op=ast.Not(), operand=inner)
                | ast.Compare(left=inner, ops=[ast.Is()], comparators=[ast.Constant(value=None)])
            ):
                return None if (value := self._on_rocm(inner)) is None else not value
            case ast.Compare(left=inner, ops=[ast.IsNot()], comparators=[ast.Constant(value=None)]):
                return self._on_rocm(inner)
        return _TRUE_ON_ROCM.get(self.full_name(test) or "")


def is_build_script(path: str, data: bytes) -> bool:
    return path.endswith(".py") and b"cpp_extension" in data
