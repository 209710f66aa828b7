"""Reading the other files that list what a project needs: pyproject.toml, lock files and conda's environments."""

import fnmatch
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from any3d.errors import CommandError
from any3d.installer import conda
from any3d.installer.requirement_files import Line, Package, Remark, read_package, read_requirements, read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PROJECT_LOCKS = "uv.lock", "poetry.lock", "pdm.lock"
_Table = dict[str, Any]


def read_project_file(path: Path, extras: Sequence[str] = ()) -> list[Line]:
    """The lines of any kind of file that `any3d install -r` takes. `extras` are for a pyproject.toml."""
    try:
        if path.suffix.lower() in (".yml", ".yaml"):
            return list(conda.read_environment(path))
        if fnmatch.fnmatch(path.name, "pylock*.toml"):
            return list(_read_pylock(path))
        if path.name in _PROJECT_LOCKS:
            return list(_read_locked_project(path, extras))
        if path.suffix.lower() == ".toml":
            return list(_read_pyproject(path, extras))
    except (AttributeError, KeyError, TypeError, ValueError) as error:  # it parses, and has another shape
        raise CommandError(f"{path} is not what its name says: {type(error).__name__}: {error}") from None
    if path.name in ("setup.py", "setup.cfg", "Pipfile", "Pipfile.lock"):
        raise CommandError(
            f"cannot read {path.name}; give a requirement file, in which the line '.' means this project"
        )
    return read_requirements(path)


def _load(path: Path) -> _Table:
    try:
        return tomllib.loads(read_text(str(path)))
    except tomllib.TOMLDecodeError as error:
        raise CommandError(f"{path}: {error}") from None


def _read_pyproject(path: Path, extras: Sequence[str]) -> Iterator[Line]:
    """The project's dependencies, without the project itself."""
    document = _load(path)
    project, tool = document.get("project", {}), document.get("tool", {})
    python = project.get("requires-python", "")
    if not SpecifierSet(python).contains("{}.{}.{}".format(*sys.version_info)):
        yield Remark(str(path), f"Python {python}", "the project is made for another Python than this one")
    texts = project.get("dependencies")
    if texts is None and "dependencies" in tool.get("poetry", {}):
        texts = list(_poetry_requirements(tool["poetry"]["dependencies"]))
    if files := tool.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file"):
        for file in [files] if isinstance(files, str) else files:
            yield from read_requirements(path.parent / file)
    elif texts is None and (not project or "dependencies" in project.get("dynamic", ())):
        raise CommandError(f"{path} lists no dependencies; give a requirement file, in which '.' means this project")
    groups = document.get("dependency-groups", {}) | project.get("optional-dependencies", {})
    own_name = canonicalize_name(project.get("name", ""))
    sources = {str(canonicalize_name(name)): source for name, source in tool.get("uv", {}).get("sources", {}).items()}
    pending, seen = [*(texts or []), *({"include-group": extra} for extra in extras)], set()
    for entry in pending:  # it grows on the way
        if isinstance(entry, dict):
            if (group := entry["include-group"]) not in groups:
                raise CommandError(f"{path} has no extra or group {group!r}; it has {', '.join(groups) or 'none'}")
            pending += [] if group in seen else groups[group]
            seen.add(group)
            continue
        for line in read_package(str(path), entry):
            if line.names[0] == own_name:
                pending += [{"include-group": extra} for extra in line.extras]
            else:
                yield _placed(line, _place(path, sources.get(line.names[0])))


def _placed(line: Package, place: str | None) -> Package:
    """The same package, taken from `place` if there is one."""
    return (
        Package.of(f"{line.names[0]}[{','.join(sorted(line.extras))}] @ {place}".replace("[]", "")) if place else line
    )


def _poetry_requirements(table: _Table) -> Iterator[str]:
    for name, value in table.items():
        for entry in value if isinstance(value, list) else [value if isinstance(value, dict) else {"version": value}]:
            if name == "python" or entry.get("optional"):
                continue
            if not SpecifierSet(_poetry_range(entry.get("python", "*"))).contains("{}.{}".format(*sys.version_info)):
                continue
            place = _place(Path("pyproject.toml"), entry)
            version = f" @ {place} " if place else _poetry_range(entry.get("version", "*"))
            marker = f"; {entry['markers']}" if "markers" in entry else ""
            yield f"{name}[{','.join(entry.get('extras', []))}]{version}{marker}".replace("[]", "")


def _poetry_range(text: str) -> str:
    """Poetry's ^1.2 allows all up to the next change in the first part that is not 0, and ~1.2 up to 1.3."""
    if text == "*":
        return ""
    if not (short := re.fullmatch(r"([\^~])\s*(\d+(\.\d+)*)", text)):
        return f"=={text}" if text[0].isdigit() else text
    parts = [int(part) for part in short[2].split(".")]
    last = len(parts) - 1
    index = min(1, last) if short[1] == "~" else next((i for i, part in enumerate(parts) if part), last)
    return f">={short[2]},<{'.'.join(map(str, [*parts[:index], parts[index] + 1]))}"


def _place(path: Path, source: Any) -> str | None:
    """The URL for the table by which uv, Poetry, PDM or a pylock.toml names a repository, an archive or a folder."""
    if not isinstance(source, dict):
        return None
    inside = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if repository := source.get("git") or (source.get("type") == "git" and source["url"]):
        keys = "commit-id", "resolved_reference", "revision", "rev", "tag", "branch"
        revision = next(filter(None, map(source.get, keys)), "")
        url, query, commit = re.fullmatch(r"([^?#]*)([^#]*)#?(.*)", repository).groups()  # type: ignore[union-attr]
        inside = inside or "".join(f"#{found}" for found in re.findall(r"subdirectory=[^&]*", query))
        return f"git+{url}{'@' * bool(commit or revision)}{commit or revision}{inside}"
    if folder := source.get("path") or source.get("directory") or (source.get("type") == "directory" and source["url"]):
        return (path.parent / folder).resolve().as_uri() + inside
    return source["url"] + inside if "url" in source and source.get("type") != "legacy" else None


def _read_locked_project(path: Path, extras: Sequence[str]) -> Iterator[Line]:
    """Such a lock covers every system and extra. So the project says what is needed, and the lock which release."""
    places = {}
    for package in _load(path)["package"]:
        source, marker = package.get("source", {}), package.get("markers")  # the second is Poetry's
        markers = package.get("resolution-markers", [marker] if isinstance(marker, str) else [])
        if place := _place(path, source):
            places[str(canonicalize_name(package["name"]))] = place
        elif "editable" not in source and "virtual" not in source and _any_holds(markers):
            yield from read_package(str(path), f"{package['name']}=={package['version']}", is_constraint=True)
    for line in _read_pyproject(path.with_name("pyproject.toml"), extras):
        yield _placed(line, places.get(line.names[0])) if isinstance(line, Package) else line


def _any_holds(markers: Iterable[str]) -> bool:
    return any(Marker(marker).evaluate({"extra": ""}) for marker in markers) or not markers


def _read_pylock(path: Path) -> Iterator[Line]:
    document = _load(path)
    chosen = {"extras": frozenset(), "dependency_groups": frozenset(document.get("default-groups", []))}
    for package in document["packages"]:
        if "marker" in package and not Marker(package["marker"]).evaluate(chosen):
            continue
        if place := _place(path, package.get("vcs") or package.get("archive") or package.get("directory")):
            yield from read_package(str(path), f"{package['name']} @ {place}")
            continue
        files = [*package.get("wheels", []), *filter(None, [package.get("sdist")])]
        hashes = [f" --hash=sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", {})]
        yield from read_package(str(path), f"{package['name']}=={package['version']}{''.join(hashes)}")
