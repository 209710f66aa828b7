"""Looking through a project's own files for the CUDA extensions that its requirements do not name.

Many projects build theirs from a folder of their own, or leave them to a line in the README.
"""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from any3d.installer import forks, packages, sources
from any3d.installer.packages import Extension, Kind, Verdict
from any3d.installer.plan import Plan

MOST_FILES = 20_000
_LARGEST_FILE = 2**20
_NOT_THE_PROJECT = re.compile(r"\..*|site-packages|node_modules|__pycache__|build|tests?|benchmarks?|docs?")
_HOLDS_LISTS = "requirements", "environments", "envs"
_MODULES = {module: extension for extension in packages.EXTENSIONS for module in extension.modules.split()}
_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from|import) .*")
_MENTION = re.compile("|".join(_MODULES).encode())

# How much a program depends on an import.
_OPTIONAL, _FOR_AN_OPTION, _WHEN_CALLED, _AT_START = range(4)


class _Use(NamedTuple):
    need: int
    place: str


def add_findings(plan: Plan, files: list[Path]) -> None:
    """Corrects what `plan` says about the extensions, from the project to which these requirement files belong."""
    if not files:
        return
    folder = min((file.resolve().parent for file in files), key=lambda each: len(each.parts))
    folder = folder.parent if folder.name in _HOLDS_LISTS else folder
    paths = _python_files(folder)
    if paths is None:
        plan.notes[str(folder)] = f"it has over {MOST_FILES} files, so its imports were not looked at"
    if not paths:
        return
    texts = {path.relative_to(folder): _read(path) for path in paths}
    uses = _find_uses(texts)
    listed = {module for text in plan.dropped for module in _modules_of(plan, text)}
    # A file from another folder may be another project's, of whose imports nothing is known.
    for text in plan.extensions if all(file.resolve().is_relative_to(folder) for file in files) else ():
        _correct_listed(plan, text, [uses[module] for module in _modules_of(plan, text) if module in uses])
    for module, use in uses.items():
        if module not in listed:
            _add_unlisted(plan, module, use)
    for path, data in texts.items():
        if path.name == "setup.py" and sources.builds_cuda(folder / path.parent):
            _add_own_extension(plan, path, canonicalize_name((folder / path).parent.name))
        elif forks.unpacks_depth_and_alpha(data):
            plan.notes.setdefault(
                "ANY3D_DGR=depth", f"set it, since {path.as_posix()} takes four outputs of the rasterizer"
            )


def _add_unlisted(plan: Plan, module: str, use: _Use) -> None:
    verdict = plan.judge((canonicalize_name(module),), "")
    if verdict is None or verdict.kind is not Kind.BLOCKS or use.need == _OPTIONAL:
        return
    if use.need == _FOR_AN_OPTION:
        plan.notes[module] = f"not served, and needed only for an option, at {use.place}"
    else:
        plan.dropped[module] = verdict._replace(reason=f"{verdict.reason}. {use.place} imports it")


def _add_own_extension(plan: Plan, script: Path, name: str) -> None:
    is_named = any(re.search(rf"\b{re.escape(name)}\b", canonicalize_name(text)) for text in plan.dropped)
    if not is_named and not packages.library_named((name,)) and not packages.extension_named((name,)):
        plan.dropped[script.as_posix()] = sources.CUDA_FOLDER


def _modules_of(plan: Plan, text: str) -> list[str]:
    """The modules of the extension that a line names. PyG's row stands for several packages, told by their names."""
    extension: Extension | None = plan.extensions.get(text)
    modules = extension.modules.split() if extension else []
    return [module for module in modules if module.split("_")[1] in text] if extension is packages.PYG else modules


def _correct_listed(plan: Plan, text: str, uses: list[_Use]) -> None:
    if plan.dropped[text].kind is not Kind.BLOCKS or text.endswith("a dependency"):
        return
    what = plan.extensions[text].what
    if not uses:
        plan.dropped[text] = Verdict(Kind.UNNEEDED, f"{what}, which the project's own files never import")
    elif max(uses).need == _OPTIONAL:
        plan.dropped[text] = Verdict(Kind.UNNEEDED, f"{what}, which {max(uses).place} can do without")
    elif max(uses).need == _FOR_AN_OPTION:
        plan.dropped[text] = Verdict(Kind.UNNEEDED, f"{what}, needed only for an option, at {max(uses).place}")


def _python_files(folder: Path) -> list[Path] | None:
    """None if there are too many files for this to be one project's folder."""
    found, count = [], 0
    for parent, folders, names in os.walk(folder):
        if (count := count + len(names) + len(folders)) > MOST_FILES:
            return None
        is_environment = parent != str(folder) and ("pyvenv.cfg" in names or "conda-meta" in folders)
        folders[:] = [] if is_environment else sorted(name for name in folders if not _NOT_THE_PROJECT.fullmatch(name))
        found += [] if is_environment else [Path(parent, name) for name in sorted(names) if name.endswith(".py")]
    return found


def _read(path: Path) -> bytes:
    try:
        is_test = path.name.startswith("test_")
        return path.read_bytes() if not is_test and path.is_file() and path.stat().st_size <= _LARGEST_FILE else b""
    except OSError:
        return b""


def _find_uses(texts: dict[Path, bytes]) -> dict[str, _Use]:
    """The strongest use of each module that belongs to a known extension."""
    imported = {word for data in texts.values() for line in _IMPORT.findall(data) for word in re.findall(rb"\w+", line)}
    uses: dict[str, _Use] = {}
    for path, data in texts.items():
        # A file that nothing imports by name, and that is no script, is one of several back ends.
        is_start = len(path.parts) == 1 or path.stem == "__init__" or b"__main__" in data
        is_reached = is_start or os.fsencode(path.stem) in imported
        for module, line, need in _imports(_parse(data), _AT_START if is_reached else _WHEN_CALLED):
            need = _FOR_AN_OPTION if need == _WHEN_CALLED and module in packages.BEHIND_OPTIONS else need
            is_its_own = canonicalize_name(module.removesuffix("_kernel")) in map(canonicalize_name, path.parts)
            if module in _MODULES and not is_its_own and (module not in uses or need > uses[module].need):
                uses[module] = _Use(need, f"{path.as_posix()}:{line}")
    return uses


def _parse(data: bytes) -> list[ast.stmt]:
    """Nothing for a file that names no extension, or that Python could not run either."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as of a bad escape in one of the project's strings
            return ast.parse(data).body if _MENTION.search(data) else []
    except (SyntaxError, ValueError, RecursionError):
        return []


def _imports(nodes: list[ast.stmt], need: int) -> Iterator[tuple[str, int, int]]:
    """Each import's top-level module, its line, and how much the program depends on it."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], node.lineno, need) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield (node.module or "").partition(".")[0], node.lineno, need
        elif isinstance(node, ast.Try):
            goes_on = any(not isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
            yield from _imports(node.body, _OPTIONAL if goes_on else need)
            rest = [statement for handler in node.handlers for statement in handler.body]
            yield from _imports([*rest, *node.orelse, *node.finalbody], min(need, _WHEN_CALLED))
        else:
            is_unconditional = isinstance(node, ast.ClassDef | ast.With)
            inside = [*getattr(node, "body", []), *getattr(node, "orelse", [])]
            yield from _imports(inside, need if is_unconditional else min(need, _WHEN_CALLED))
