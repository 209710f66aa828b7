"""What a check gives."""

from typing import NamedTuple

HOST = "host"


class Compiled(NamedTuple):
    path: str
    arch: str
    """Or HOST."""
    ok: bool
    log: str


class Checked(NamedTuple):
    compiler: str
    results: list[Compiled]
