"""What `any3d port` prints."""

import difflib
import io
import re
from collections.abc import Iterable, Iterator, Mapping

from any3d.port.porter import Port, Remark

_ERROR = re.compile(r"\berror( \w+)?:")
_MOST_LOG_LINES = 40


def diff(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> Iterator[bytes]:
    """The lines of a unified diff, which `patch -p1` and `git apply` take."""
    for path, data in sorted(after.items()):
        old = f"a/{path}" if path in before else "/dev/null"
        names = (f"{name}\t" if " " in name else name for name in (old, f"b/{path}"))  # or patch cuts the name short
        old_lines, new_lines = (io.BytesIO(text).readlines() for text in (before.get(path, b""), data))
        old_name, new_name = (name.encode(errors="surrogateescape") for name in names)
        for line in difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, old_name, new_name):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def summary(port: Port, files: int, is_written: bool) -> Iterator[str]:
    if not port.files:
        yield f"Nothing to change in {_counted(files, 'file')}."
        return
    changed = _counted(len(port.files), "file")
    yield f"Wrote {changed}; --revert undoes it." if is_written else f"--write would change or add {changed}."
    yield from (f"{count:6}  {kind}" for kind, count in port.counts.most_common())


def remarks(found: Iterable[Remark]) -> Iterator[str]:
    """In the form of a compiler's messages, which editors can follow."""
    for path, line, reason, is_unsafe in sorted(found, key=lambda remark: (remark.is_unsafe, remark)):
        yield f"{path}{f':{line}' if line else ''}: {'unsafe' if is_unsafe else 'note'}: {reason}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def from_the_cause(log: str) -> list[str]:
    """A compiler's log from its first error, which may follow hundreds of lines of warnings and includes."""
    lines = [line for line in log.splitlines() if line.strip()]
    first = next((number for number, line in enumerate(lines) if _ERROR.search(line)), 0)
    shown = lines[first : first + _MOST_LOG_LINES]
    return shown + [f"({len(lines) - len(shown)} more lines are left out)"] * (len(lines) > len(shown))
