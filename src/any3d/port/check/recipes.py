"""The extensions that a tree builds: their sources, include folders and flags."""

import contextlib
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from any3d.port import support
from any3d.port.check.values import ROOT, UNKNOWN, Call, builder_calls
from any3d.port.inserted.flags import _any3d_hipcc_flags
from any3d.port.libraries import is_vendored
from any3d.port.scripts import Script, is_build_script
from any3d.port.syntax import SOURCE_SUFFIXES, Project, SourceFile, included_names


class Recipe(NamedTuple):
    """Paths, in flags too, are relative to `folder` or begin with ROOT."""

    script: str | None
    name: str
    sources: list[str]
    """Relative to the tree."""
    include_dirs: list[str]
    host_flags: list[str]
    device_flags: list[str]
    is_loaded: bool
    """Whether it is built by load(), which calls hipify in another way."""
    renames_all_headers: bool

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.script or "")


def recipes_of(files: Mapping[str, bytes]) -> list[Recipe]:
    """Where no script says plainly what it builds, that is taken to be every source."""
    found = [recipe for path in sorted(files) for recipe in _recipes_in(path, files)]
    if found or not (sources := _all_sources(files, "")):
        return found
    return [Recipe(None, "extension", sources, _likely_include_dirs(files), [], [], False, True)]


def _recipes_in(path: str, files: Mapping[str, bytes]) -> Iterator[Recipe]:
    if is_build_script(path, files[path]):
        with contextlib.suppress(SyntaxError):
            for call in builder_calls(path, Script(files[path]), files):
                if not call.builder.name.endswith("load_inline") and (recipe := _recipe(path, call, files)).sources:
                    yield recipe


def _recipe(script: str, call: Call, files: Mapping[str, bytes]) -> Recipe:
    is_loaded, wrappers = call.builder.name.endswith("load"), call.builder.wrappers
    options = dict(zip(("name", "sources"), call.arguments, strict=False)) | call.options
    host_flags, device_flags = _flags(options)
    if "_any3d_flags" in wrappers:
        device_flags = _any3d_hipcc_flags(device_flags)
    if isinstance(options.get("extra_compile_args"), dict):
        device_flags = list(map(_as_pytorch_renames, device_flags))
    given_dirs = options.get("extra_include_paths" if is_loaded else "include_dirs", [])
    include_dirs = _strings(given_dirs) + ([] if _is_plain(given_dirs) else _likely_include_dirs(files))
    name = "".join(_strings([options.get("name")])).rpartition(".")[2] or "extension"
    sources, macros = _sources(script, options.get("sources"), files), list(_macros(options.get("define_macros")))
    flags = macros + host_flags, macros + device_flags
    return Recipe(script, name, sources, include_dirs, *flags, is_loaded, "_any3d_headers" in wrappers)


def _flags(options: dict[str, Any]) -> tuple[list[str], list[str]]:
    given = options.get("extra_compile_args")
    if isinstance(given, dict):
        return _strings(given.get("cxx")), _strings(given.get("nvcc"))
    both = _strings(given) + _strings(options.get("extra_cflags"))
    return both, both + _strings(options.get("extra_cuda_cflags"))


def _as_pytorch_renames(flag: str) -> str:
    name, equals, value = flag.partition("=")
    return name.replace("CUDA", "HIP", 1) + equals + value if flag[:1] == "-" and flag[:2] != "-I" else flag


def _macros(given: Any) -> Iterator[str]:
    for macro in given if isinstance(given, list) else []:
        match macro:
            case [str(name), None]:
                yield f"-D{name}"
            case [str(name), str(value) | int(value)]:
                yield f"-D{name}={value}"


def _sources(script: str, given: Any, files: Mapping[str, bytes]) -> list[str]:
    folder = posixpath.dirname(script)
    given = [given] if isinstance(given, str) else given
    if not _is_plain(given):
        return _all_sources(files, folder)
    paths = (posixpath.relpath(posixpath.join(ROOT, folder, source), ROOT) for source in _strings(given))
    return sorted(set(paths))


def _strings(given: Any) -> list[str]:
    return [str(item) for item in given if isinstance(item, str | PurePosixPath)] if isinstance(given, list) else []


def _is_plain(given: Any) -> bool:
    return isinstance(given, list) and all(item is not UNKNOWN for item in given)


def _all_sources(files: Mapping[str, bytes], folder: str) -> list[str]:
    """Those that no other file includes, outside the folders of vendored libraries."""
    project = Project({path: SourceFile(path, data) for path, data in files.items()})
    names = ((file, name) for file in project.code() for name in included_names(file.data))
    included = {other.path for file, name in names for other in project.resolve(file, name)}
    return sorted(
        path
        for path in files.keys() - included
        if path.endswith(SOURCE_SUFFIXES)
        and PurePosixPath(path).is_relative_to(folder)
        and not {"build", support.FOLDER} & set(path.split("/"))
        and not is_vendored(path.removeprefix(f"{folder}/"))
    )


def _likely_include_dirs(files: Mapping[str, bytes]) -> list[str]:
    folders = {folder for path in files for folder in PurePosixPath(path).parents if folder.name == "include"}
    return [ROOT, *(f"{ROOT}/{folder}" for folder in sorted(folders))]
