"""Code for warps of 32 lanes goes through lanes.h, under which a wave of 64 lanes is two such warps."""

from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.conditions import is_in_condition, needs_porting
from any3d.port.rules.lanes import adapted, intrinsics, libraries, lockstep
from any3d.port.syntax import Project, SourceFile


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    answers = [
        answer
        for rule in (intrinsics.rewrite, libraries.rewrite)
        for answer in rule(file, project)
        if needs_porting(file, answer[0]) and not is_in_condition(file, answer[0])
    ]
    if answers and (place := adapted.where_adapted(file, project)):
        yield from adapted.report(file, min(answer[0] for answer in answers), place)
    else:
        yield from answers
    yield from (edit for edit in lockstep.rewrite(file) if needs_porting(file, edit.start))
