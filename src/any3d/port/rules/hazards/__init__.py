"""Code that compiles for ROCm, but may hang or fail there, and that has no rewrite which is sure to mean the same."""

from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.conditions import needs_porting
from any3d.port.rules.hazards import divergence, sizes, spinning
from any3d.port.syntax import Project, SourceFile


def find(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    for rule in (divergence.find, spinning.find, sizes.find):
        yield from (finding for finding in rule(file, project) if needs_porting(file, finding.offset))
