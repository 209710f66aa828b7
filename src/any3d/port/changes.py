"""What a rule says about a file."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from any3d.port.syntax import Project, SourceFile


class Edit(NamedTuple):
    """Replaces bytes `start` to `end`. A rule must not match its own result, since rules run until none matches."""

    start: int
    end: int
    text: str
    """Its line ends become those of the file."""
    kind: str
    """The report counts edits by this."""
    header: str | None = None
    """The file in include/ that the new text needs."""


class Finding(NamedTuple):
    """Something that was left as it is."""

    offset: int
    reason: str
    is_unsafe: bool = True
    """If not, it is only a note, and does not set the exit code."""


Rule = Callable[[SourceFile, Project], Iterable[Edit | Finding]]
