"""The headers that ported code needs. They are copied into the tree, and included by relative paths."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from any3d.port.syntax import Project, SourceFile, ancestors, follow

FOLDER = "any3d_port"

_SHIPPED = Path(__file__).with_name("include")


def include_path(file: SourceFile, header: str) -> str:
    """What `file` writes between the quotes of an #include to get one of our headers."""
    return posixpath.relpath(f"/{FOLDER}/{header}", posixpath.dirname(f"/{file.path}"))


def headers_of(file: SourceFile) -> set[str]:
    """Those of our headers that the file includes itself."""
    if FOLDER.encode() not in file.data:
        return set()
    names = (name.partition(f"{FOLDER}/")[2] for _, name in file.includes())
    return {name for name in names if name and (_SHIPPED / name).is_file()}


def headers_wanted_early(file: SourceFile, project: Project) -> set[str]:
    """Ours cannot first be read inside a namespace or a function, as they would be by a file that is included there."""
    inner = follow(_included_inside(file, project), project.included)
    return {header for other in inner for header in headers_of(other)}


def _included_inside(file: SourceFile, project: Project) -> Iterator[SourceFile]:
    for node, name in file.includes():
        at_top = all(above.type.startswith(("preproc_", "translation_unit")) for above in ancestors(node))
        if file.has_errors or not at_top:
            yield from project.resolve(file, name)


def files_for(project: Project) -> dict[str, bytes]:
    """Each header that the project includes, directly or through another, by its path in the tree."""
    headers = follow((header for file in project.code() for header in headers_of(file)), _included_by_ours)
    return {f"{FOLDER}/{header}": (_SHIPPED / header).read_bytes() for header in sorted(headers)}


def _included_by_ours(header: str) -> Iterator[str]:
    for node, name in SourceFile(header, (_SHIPPED / header).read_bytes()).includes():
        if node.type == "string_literal":
            yield posixpath.normpath(posixpath.join(posixpath.dirname(header), name))
