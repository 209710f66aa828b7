"""Imports point downward only. docs/architecture.md says what each layer is for."""

import ast
import shutil
from pathlib import Path

import pytest

import any3d

PACKAGE = Path(any3d.__file__).parent
# From the bottom up. A package may import itself and the rows before its own. A new package needs a place here.
LAYERS = [
    "errors text atomic rows",
    "checking ply",
    "runtime",
    "op",
    "primitives patches",
    "custom",
    "sparse attention points image fields",
    "mesh soft",
    "splat light surface",
    "geometry io",
    "dropin",
    "installer port",
    "stack cli",
    "__main__ __init__",
]
LEVELS = {name: level for level, row in enumerate(LAYERS) for name in row.split()}


def imported_packages(path, root):
    """The packages of any3d that a file imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            here = ["any3d", *path.relative_to(root).parts][: -node.level] if node.level else []
            names = [".".join([*here, *filter(None, [node.module]), alias.name]) for alias in node.names]
        else:
            continue
        yield from (parts[1] for parts in (name.split(".") for name in names) if parts[0] == "any3d" and parts[1:])


def upward_imports(root):
    found = set()
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        others = {name for name in imported_packages(path, root) if name in LEVELS and name != own}
        found |= {
            f"{path.relative_to(root).as_posix()} imports {name}" for name in others if LEVELS[name] >= LEVELS[own]
        }
    return found


def test_no_import_points_upward_or_sideways():
    assert upward_imports(PACKAGE) == set()


@pytest.mark.parametrize(
    "line", ["from any3d import mesh", "def f():\n  import any3d.mesh.texture", "from ..mesh import x"]
)
def test_a_planted_import_is_found(line, tmp_path):
    shutil.copytree(PACKAGE / "op", tmp_path / "op")
    (tmp_path / "op/planted.py").write_text(line)
    assert upward_imports(tmp_path) == {"op/planted.py imports mesh"}
