"""Running the rules over a set of files until none has more to change. Nothing here touches the disk."""

import codecs
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from any3d.errors import CommandError
from any3d.port import support
from any3d.port.changes import Edit, Finding
from any3d.port.rules import BUILD_RULES, CODE_RULES
from any3d.port.syntax import Project, SourceFile

_MOST_ROUNDS = 32  # each does one level of constructs that lie inside one another

_Item = TypeVar("_Item")


class Remark(NamedTuple):
    path: str
    line: int
    reason: str
    is_unsafe: bool


class Port(NamedTuple):
    files: dict[str, bytes]
    """The new text of each file that changes, and the headers that are added."""
    counts: Counter[str]
    """The edits of each kind."""
    remarks: list[Remark]
    """With the lines of the files as they were given."""
    remarks_after: list[Remark]
    """With the lines of the ported files."""


def port(files: Mapping[str, bytes]) -> Port:
    """`files` maps paths within the tree to text in an encoding that extends ASCII."""
    sources = {path: SourceFile(path, data) for path, data in files.items() if not _is_ours(path)}
    counts, remarks = Counter[str](), []
    for file in progress(sources.values(), "reading"):
        file.parse()
    for number in range(_MOST_ROUNDS):
        project = Project(sources)
        said = {file: _ask_rules(file, project) for file in progress(sources.values(), f"porting, pass {number + 1}")}
        remarks.append(sorted({remark for file in said for remark in _remarks(file, said[file])}))
        edited = {file.path: new for file in said if (new := _edited(file, said[file], project, counts))}
        if not edited:
            ported = {path: file.data for path, file in sources.items()} | support.files_for(project)
            changed = {path: data for path, data in ported.items() if files.get(path) != data}
            return Port(changed, counts, remarks[0], remarks[-1])
        sources = sources | edited
    raise CommandError(f"the rules do not come to an end in {', '.join(edited)}. Please report this; nothing changed")


def progress(items: Iterable[_Item], what: str, total: int | None = None) -> Iterable[_Item]:
    """Shows a bar on standard error for work that takes more than a second."""
    return tqdm(items, what, total, leave=False, unit="file", delay=1)


def _is_ours(path: str) -> bool:
    return path.startswith(f"{support.FOLDER}/")


def _ask_rules(file: SourceFile, project: Project) -> list[Edit | Finding]:
    return [answer for rule in (CODE_RULES if file.is_code else BUILD_RULES) for answer in rule(file, project)]


def _remarks(file: SourceFile, answers: list[Edit | Finding]) -> Iterable[Remark]:
    findings = (answer for answer in answers if isinstance(answer, Finding))
    return (Remark(file.path, file.line(offset), reason, is_unsafe) for offset, reason, is_unsafe in findings)


def _edited(
    file: SourceFile, answers: list[Edit | Finding], project: Project, counts: Counter[str]
) -> SourceFile | None:
    """Of edits that overlap, the inner one is made, and the outer one is found again in the next round."""
    edits: list[Edit] = []
    for edit in sorted({edit for edit in answers if isinstance(edit, Edit)}, key=lambda e: (e.end, -e.start, e.text)):
        if not edits or edit.start >= edits[-1].end:
            edits.append(edit)
    counts.update(edit.kind for edit in edits)
    headers = {edit.header for edit in edits if edit.header}
    if file.is_code:
        headers = (headers | support.headers_wanted_early(file, project)) - support.headers_of(file)
    top = len(codecs.BOM_UTF8) if file.data.startswith(codecs.BOM_UTF8) else 0
    lines = [Edit(top, top, f'#include "{support.include_path(file, name)}"\n', "") for name in sorted(headers)]
    return SourceFile(file.path, _apply(file.data, lines + edits)) if lines or edits else None


def _apply(data: bytes, edits: list[Edit]) -> bytes:
    newline, parts, done = "\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else "\n", list[bytes](), 0
    for start, end, text, _, _ in edits:
        parts += data[done:start], text.replace("\r\n", "\n").replace("\n", newline).encode(errors="surrogateescape")
        done = end
    return b"".join([*parts, data[done:]])
