"""Vendored libraries that have been ported by their own authors, as Eigen has. Reading one would take minutes."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from any3d.port.syntax import included_names

_VENDOR_FOLDER = re.compile(r"(?i)(third|3rd)[-_]?party|extern(als?)?|vendor(ed)?|deps|dependencies|submodules")
_LICENCE = re.compile(r"(?i)licen[cs]e|copying")
_KNOWS_HIP = re.compile(rb"HIPCC|HIP_DEVICE_COMPILE")
_DEVICE_CODE = re.compile(rb"__global__|__device__")
_USES_PYTORCH = re.compile(rb"cpp_extension|#\s*include\s*[<\"](?:torch|ATen|c10)/")
_LEAST_BYTES = 2**19  # a smaller one is quickly read, and may have been ported only in part


def is_vendored(path: str) -> bool:
    return any(map(_VENDOR_FOLDER.fullmatch, path.split("/")[:-1]))


def ported_libraries(root: Path, files: Mapping[str, bytes], others: Iterable[Path]) -> list[str]:
    """Their folders. `others` has the tree's files that are no sources.

    A library lies in a folder such as third_party, or has a licence of its own, or has headers without a suffix.
    """
    marked = {PurePosixPath(path.parent.relative_to(root).as_posix()) for path in others if _marks_a_library(path)}
    contents: dict[PurePosixPath, set[str]] = {}
    for path in files:
        for folder in PurePosixPath(path).parents[:-1]:
            if folder in marked or _VENDOR_FOLDER.fullmatch(folder.parent.name):
                contents.setdefault(folder, set()).add(path)
    found, taken = list[PurePosixPath](), set[str]()
    # Inner folders come first, so that a library is not taken for ported because it vendors one that is.
    for folder, paths in sorted(contents.items(), reverse=True):
        own = [files[path] for path in paths - taken]
        knows_hip = sum(len(files[path]) for path in paths) >= _LEAST_BYTES and any(map(_KNOWS_HIP.search, own))
        only_surrounds = not paths.isdisjoint(taken) and not any(map(_DEVICE_CODE.search, own))
        if (knows_hip or only_surrounds) and not any(map(_USES_PYTORCH.search, own)):
            found, taken = [*(inner for inner in found if not inner.is_relative_to(folder)), folder], taken | paths
    return [str(folder) for folder in found]


def _marks_a_library(path: Path) -> bool:
    if _LICENCE.match(path.name):
        return True
    return not path.suffix and path.stat().st_size < _LEAST_BYTES and bool(included_names(path.read_bytes()))
