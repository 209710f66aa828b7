"""The files that a command reads and writes."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from any3d.atomic import write_atomically
from any3d.errors import CommandError


@contextlib.contextmanager
def explaining_bad_input() -> Iterator[None]:
    """What the readers say of a file becomes the command's message."""
    try:
        yield
    except ValueError as error:
        raise CommandError(error) from None
    except OSError as error:
        raise CommandError(f"cannot read {error.filename}: {error.strerror}") from None


def check_is_no_input(output: Path, inputs: Iterable[Path | None]) -> None:
    """A link, or another letter case on Windows, can be the same file too."""
    for path in inputs:
        if path is not None and path.exists() and output.exists() and output.samefile(path):
            raise CommandError(f"the output {output} would overwrite an input, {path}")


def publish(output: Path, data: bytes) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output.resolve(), data)
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror}") from None
