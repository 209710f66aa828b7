"""`any3d run`: become Python, with the original import names served."""

import os
import signal
import subprocess
import sys

from any3d.dropin import chosen_names, export_to_children
from any3d.errors import CommandError

_USAGE = """\
usage: any3d run SCRIPT [ARGS]
       any3d run -m MODULE [ARGS]

Runs Python with any3d serving the original import names, in child processes too.
Everything after 'run' goes to Python as it is. ANY3D_ONLY and ANY3D_SKIP choose among the names."""


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_USAGE, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    _check_python_options(arguments)
    try:
        chosen_names()
    except ValueError as error:
        raise CommandError(error) from None
    export_to_children(os.environ)
    command = [sys.executable, *arguments]
    if sys.platform == "win32":
        # Windows has no exec. The console sends Ctrl-C to the child as well, which decides what it means.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command)
    os.execv(sys.executable, command)


def _check_python_options(arguments: list[str]) -> None:
    """Refuse the options under which Python would start without serving anything."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-") or word.startswith("--") or word == "-":
            return
        for position, letter in enumerate(word[1:], 2):
            if letter in "EIS":
                raise CommandError(f"Python's -{letter} turns off the start-up hook that serves the import names")
            if letter in "cm":
                return
            if letter in "WX":
                if position == len(word):
                    next(words, None)
                break
