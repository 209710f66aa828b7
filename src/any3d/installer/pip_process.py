"""Starting pip. Requirements reach it in files, and never through a shell."""

import functools
import importlib.machinery
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from any3d.errors import CommandError
from any3d.runtime import host


class Outcome(NamedTuple):
    ok: bool
    log: str


def install(*arguments: str | Path, quiet: bool = False, variables: dict[str, str] | None = None) -> Outcome:
    """Runs `pip install`. Its errors are kept in the log, and unless it is `quiet`, all its output is also shown."""
    command = [*_pip_command(), "install", *map(str, arguments)]
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"} | (variables or {})
    sys.stdout.flush()
    run = subprocess.run(command, env=environment, stdout=subprocess.PIPE if quiet else None, stderr=subprocess.PIPE)
    # pip explains a conflict on its standard output, after all its progress.
    conflict = b"".join((run.stdout or b"").partition(b"The conflict is caused by")[1:])
    log = (run.stderr + conflict).decode(errors="replace")
    if not quiet:
        print(log, end="", file=sys.stderr, flush=True)
    return Outcome(not run.returncode, log)


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join(lines), encoding="utf-8-sig")  # without the mark, pip assumes the locale's encoding
    return path


def accepts_line(options: str) -> bool:
    """Whether the pip of this environment takes these options in a requirement file."""
    with tempfile.TemporaryDirectory(prefix="any3d-") as folder:
        file = write_lines(Path(folder, "options.txt"), [options])
        return install("--dry-run", "--no-index", "-r", file, quiet=True).ok


@functools.cache
def _pip_command() -> list[str]:
    # Asking every finder would make setuptools take this process for pip, and break its own later import.
    if importlib.machinery.PathFinder.find_spec("pip") is not None:
        return [*host.python_command(), "-m", "pip"]
    # An environment that uv made has no pip. Most Pythons carry a wheel of it, which runs without being installed.
    spec = importlib.util.find_spec("ensurepip")
    for wheel in Path(spec.origin).with_name("_bundled").glob("pip-*.whl") if spec and spec.origin else ():
        return [*host.python_command(), str(wheel / "pip")]
    raise CommandError(
        "this environment has no pip. Add it with 'uv pip install pip', or with get-pip.py from https://pip.pypa.io"
    )
