"""What PyTorch's hipify or ROCm's clang gets wrong or refuses around the kernels: headers, names and conditions."""

from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.rules.host import architecture, headers, narrowing, spellings
from any3d.port.syntax import Project, SourceFile


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    for rule in architecture, headers, narrowing, spellings:
        yield from rule.rewrite(file, project)
