"""Starts the program of `any3d run` in a Python that ignores PYTHONPATH. Its arguments are those that Python takes."""

import os
import runpy
import sys
from types import ModuleType

from any3d.dropin import install_finder


def main() -> None:
    install_finder()
    words = sys.argv[2:] if sys.argv[1] == "--" else sys.argv[1:]
    if words in (["-c"], ["-m"]):
        sys.exit(f"any3d run: {words[0]} needs an argument")
    # Such a Python also leaves the program's own folder off the path, and programs rely on it.
    if words[0] == "-m":
        sys.argv = ["-m", *words[2:]]
        sys.path.insert(0, os.getcwd())
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif words[0] in ("-c", "-"):
        text, sys.argv = (words[1], ["-c", *words[2:]]) if words[0] == "-c" else (sys.stdin.read(), words)
        sys.path.insert(0, "")
        sys.modules["__main__"] = ModuleType("__main__")
        exec(compile(text, "<string>", "exec"), vars(sys.modules["__main__"]))
    elif os.path.exists(words[0]):
        sys.argv = words
        sys.path.insert(0, os.path.dirname(os.path.realpath(words[0])))
        runpy.run_path(words[0], run_name="__main__")
    else:
        print(f"any3d run: can't open file {words[0]!r}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
