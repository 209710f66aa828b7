"""What a build script would pass to PyTorch on ROCm, worked out from its plain strings, lists and paths.

None of the script runs: only the functions listed here are ever called, and files are looked up in a list of names.
"""

import ast
import contextlib
import fnmatch
import operator
import posixpath
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, MutableMapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from any3d.port.scripts import BUILDERS, CPP_EXTENSION, Script

ROOT = "/<tree>"
"""Where the script takes the tree to be."""

_MOST_STEPS, _LONGEST_VALUE = 200_000, 100_000
_Names = MutableMapping[str, Any]


class _Unknown:
    """A value that is not plain. Whatever is done with it raises TypeError."""

    def __bool__(self) -> bool:
        raise TypeError

    def __eq__(self, other: object) -> bool:
        raise TypeError

    def __str__(self) -> str:
        raise TypeError


UNKNOWN = _Unknown()


class Builder(NamedTuple):
    name: str
    wrappers: tuple[str, ...] = ()
    """Those of the porter's own functions that it has passed through."""


class Call(NamedTuple):
    builder: Builder
    arguments: list[Any]
    options: dict[str, Any]


class _Function(NamedTuple):
    node: ast.FunctionDef
    names: _Names


class _Return(Exception):
    pass


_NOT_PLAIN = TypeError, ValueError, LookupError, AttributeError, RecursionError
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_ATTRIBUTES: dict[type, set[str]] = {
    str: {"split", "startswith", "endswith", "lower", "upper", "strip"},
    list: {"append", "extend", "insert", "remove", "copy"},
    dict: {"get", "update", "setdefault"},
    PurePosixPath: {"parent", "parents", "name", "suffix", "joinpath", "as_posix", "relative_to"},
}
_BUILTINS = {"str": str, "list": list, "tuple": tuple, "sorted": sorted, "dict": dict, "bool": bool}
_IMPORTED = {
    **{name: Builder(name) for name in BUILDERS},
    **{f"os.path.{name}": getattr(posixpath, name) for name in ("join", "dirname", "basename", "normpath")},
    **dict.fromkeys(("os.getenv", "os.environ.get"), lambda name, default=None: default),
    "os.name": "posix",
    "sys.platform": "linux",
    "platform.system": lambda: "Linux",
    "pathlib.Path": PurePosixPath,
    "torch.version.hip": "hip",
    "torch.version.cuda": None,
    "torch.cuda.is_available": lambda: True,
    f"{CPP_EXTENSION}.IS_HIP_EXTENSION": True,
    f"{CPP_EXTENSION}.ROCM_HOME": "/opt/rocm",
    f"{CPP_EXTENSION}.CUDA_HOME": None,
}


def builder_calls(path: str, script: Script, paths: Collection[str]) -> list[Call]:
    """`paths` are those of the tree's files, and `path` is the script's."""
    reader = _Reader(path, script, paths)
    names: _Names = {"__file__": f"{ROOT}/{path}", "__name__": "__main__", **_BUILTINS}
    with contextlib.suppress(_Return):
        reader.run(script.tree.body, names)
    if not reader.calls:  # as where load() is called only once the package is used
        for node in ast.walk(script.tree):
            if isinstance(node, ast.FunctionDef) and not reader.calls:
                reader.enter(_Function(node, names), [], {})
    return reader.calls


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...], is_recursive: bool) -> bool:
    if pattern[:1] == ("**",) and is_recursive:
        return any(_matches(parts[skipped:], pattern[1:], True) for skipped in range(len(parts) + 1))
    if not parts or not pattern:
        return parts == pattern
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:], is_recursive)


class _Reader:
    def __init__(self, path: str, script: Script, paths: Collection[str]) -> None:
        self.script, self.paths, self.folder = script, paths, posixpath.dirname(f"{ROOT}/{path}")
        self.calls: list[Call] = []
        self.steps = 0
        self.imported = _IMPORTED | {
            "glob.glob": self.glob,
            "os.getcwd": lambda: self.folder,
            "os.path.abspath": self.absolute,
            "os.path.realpath": self.absolute,
            "os.path.relpath": lambda path, start=".": posixpath.relpath(self.absolute(path), self.absolute(start)),
        }

    def absolute(self, path: str | PurePosixPath) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def glob(self, pattern: str | PurePosixPath, recursive: bool = False) -> list[str]:
        wanted, paths = PurePosixPath(self.absolute(pattern)).parts, (f"{ROOT}/{path}" for path in sorted(self.paths))
        return [path for path in paths if _matches(PurePosixPath(path).parts, wanted, recursive)]

    def run(self, statements: list[ast.stmt], names: _Names) -> None:
        for statement in statements:
            with contextlib.suppress(*_NOT_PLAIN):
                self.step(statement, names)

    def step(self, statement: ast.stmt, names: _Names) -> None:
        match statement:
            case ast.Assign(targets=targets, value=node):
                value = self.value(node, names)
                for target in targets:
                    self.assign(target, value, names)
            case ast.AnnAssign(target=target, value=ast.expr() as node):
                self.assign(target, self.value(node, names), names)
            case ast.AugAssign(target=target, op=op, value=node):
                self.assign(target, self.value(ast.BinOp(target, op, node), names), names)
            case ast.Expr(value=node):
                self.value(node, names)
            case ast.If():
                self.run(statement.body if self.is_taken(statement, names) else statement.orelse, names)
            case ast.For(target=target, iter=items, body=body):
                for _ in self.each(target, items, names):
                    self.run(body, names)
            case ast.Try(body=body) | ast.With(body=body):
                self.run(body, names)
            case ast.FunctionDef(name=name):
                names[name] = _Function(statement, names)
            case ast.Return(value=node):
                raise _Return(node and self.value(node, names))

    def is_taken(self, choice: ast.If | ast.IfExp, names: _Names) -> bool:
        """Where the test is not plain, the branch that is about the GPU is taken, or else the second."""
        test = self.value(choice.test, names)
        if test is not UNKNOWN:
            return bool(test)
        body = choice.body if isinstance(choice.body, list) else [choice.body]
        return any("cuda" in ast.unparse(node).lower() for node in body)

    def each(self, target: ast.expr, items: ast.expr, names: _Names) -> Iterator[None]:
        for item in list(self.value(items, names)):
            if self.steps < _MOST_STEPS:
                self.assign(target, item, names)
                yield

    def assign(self, target: ast.expr, value: Any, names: _Names) -> None:
        self.steps += 1
        match target:
            case ast.Name(id=name):
                names[name] = value
            case ast.Subscript(value=owner, slice=key):
                self.value(owner, names)[self.value(key, names)] = value
            case ast.Tuple(elts=parts):
                for part, item in zip(parts, [value] * len(parts) if value is UNKNOWN else value, strict=True):
                    self.assign(part, item, names)

    def value(self, node: ast.expr, names: _Names) -> Any:
        self.steps += 1
        with contextlib.suppress(*_NOT_PLAIN):
            value = self.plain_value(node, names) if self.steps < _MOST_STEPS else UNKNOWN
            if not (isinstance(value, str | list | tuple) and len(value) > _LONGEST_VALUE):
                return value
        return UNKNOWN

    def plain_value(self, node: ast.expr, names: _Names) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Name() | ast.Attribute() if full_name := self.script.full_name(node):
                return self.imported[full_name]
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self.value(owner, names), name)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self.items(items, names)
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                return {self.value(key, names): self.value(value, names) for key, value in pairs if key}
            case ast.JoinedStr(values=parts):
                return "".join(str(self.value(part, names)) for part in parts)
            case ast.FormattedValue(value=inner):
                return self.value(inner, names)
            case ast.Subscript(value=owner, slice=key):
                return self.value(owner, names)[self.value(key, names)]
            case ast.IfExp():
                return self.value(node.body if self.is_taken(node, names) else node.orelse, names)
            case ast.ListComp(elt=item, generators=[loop]) | ast.GeneratorExp(elt=item, generators=[loop]):
                inner_names = ChainMap({}, names)
                turns = self.each(loop.target, loop.iter, inner_names)
                return [self.value(item, inner_names) for _ in turns if all(self.items(loop.ifs, inner_names))]
            case ast.Call():
                return self.call(node, names)
        return self.operation(node, names)

    def operation(self, node: ast.expr, names: _Names) -> Any:
        match node:
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
                operands = self.items([left, right], names)
                if isinstance(op, ast.Add) and any(isinstance(operand, list) for operand in operands):
                    operands = [[operand] if operand is UNKNOWN else operand for operand in operands]
                return UNKNOWN if any(x is UNKNOWN for x in operands) else _OPERATORS[type(op)](*operands)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.value(operand, names)
            case ast.BoolOp(op=op, values=parts):
                values = self.items(parts, names)
                return next((value for value in values[:-1] if bool(value) == isinstance(op, ast.Or)), values[-1])
        return UNKNOWN

    def items(self, nodes: list[ast.expr], names: _Names) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            value = self.value(node.value if isinstance(node, ast.Starred) else node, names)
            items += value if isinstance(node, ast.Starred) and value is not UNKNOWN else [value]
        return items

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, PurePosixPath) and name in ("resolve", "absolute"):
            return lambda: PurePosixPath(self.absolute(owner))
        if isinstance(owner, PurePosixPath) and name in ("glob", "rglob"):
            top = owner / "**" if name == "rglob" else owner
            return lambda pattern: [PurePosixPath(path) for path in self.glob(top / pattern, recursive=True)]
        return getattr(owner, name) if name in _ATTRIBUTES[type(owner)] else UNKNOWN

    def call(self, node: ast.Call, names: _Names) -> Any:
        function, arguments = self.value(node.func, names), self.items(node.args, names)
        options: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value, names)
            options |= {keyword.arg: value} if keyword.arg else value if isinstance(value, dict) else {}
        match function, arguments:
            case Builder(), _:
                self.calls.append(Call(function, arguments, options))
                return UNKNOWN
            case _Function(node=ast.FunctionDef(name=name)), [Builder() as builder] if name.startswith("_any3d_"):
                return builder._replace(wrappers=(*builder.wrappers, name))
            case _Function(), _:
                return self.enter(function, arguments, options)
        return function(*arguments, **options)

    def enter(self, function: _Function, arguments: list[Any], options: dict[str, Any]) -> Any:
        parameters = [parameter.arg for parameter in function.node.args.args]
        defaults = zip(parameters[::-1], self.items(function.node.args.defaults, function.names)[::-1], strict=False)
        given = dict(defaults) | dict(zip(parameters, arguments, strict=False)) | options
        try:
            self.run(function.node.body, ChainMap(dict.fromkeys(parameters, UNKNOWN) | given, function.names))
        except _Return as returned:
            return returned.args[0]
        return None
