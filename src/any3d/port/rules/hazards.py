"""To be written."""

from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.syntax import Project, SourceFile


def find(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    yield from ()
