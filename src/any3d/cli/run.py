"""`any3d run`: become Python, with the original import names served."""

import os
import sys

from any3d.dropin import CPU_VARIABLE, chosen_names, export_to_children
from any3d.errors import CommandError
from any3d.runtime import host
from any3d.runtime.torch_build import installed_build, rocm_defaults

_USAGE = """\
usage: any3d run [--cpu] SCRIPT [ARGS]
       any3d run [--cpu] -m MODULE [ARGS]

Runs Python with any3d serving the original import names, in child processes too.
--cpu sends whatever the program asks of 'cuda' to the CPU. Everything else goes to Python as it is.
ANY3D_ONLY and ANY3D_SKIP choose among the names."""


def main(arguments: list[str]) -> int:
    if on_cpu := arguments[:1] == ["--cpu"]:
        arguments = arguments[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_USAGE, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    options, program = _split_python_options(arguments)
    try:
        chosen_names()
    except ValueError as error:
        raise CommandError(error) from None
    export_to_children(os.environ)
    if on_cpu:
        os.environ.update({CPU_VARIABLE: "1", "CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"})
        os.environ.setdefault("TORCH_COMPILE_DISABLE", "1")  # it would only try to trace the redirection
    else:
        os.environ.update(rocm_defaults(installed_build(), os.environ))
    # An embedded Python, such as ComfyUI portable's, ignores PYTHONPATH, so a module of ours starts the program there.
    starter = ["-m", "any3d.cli.starter"] if sys.flags.ignore_environment and program else []
    return host.become([*host.python_command(), *options, *starter, *program])


def _split_python_options(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Python's own options, and the program with its arguments, which starts with a script, `-`, `-c` or `-m`.

    The options under which Python would start without serving anything are refused.
    """
    words = iter(enumerate(arguments))
    for index, word in words:
        if not word.startswith("-") or word in ("-", "--"):
            return arguments[:index], arguments[index:]
        if word == "--check-hash-based-pycs":
            next(words, None)
        for position, letter in enumerate("" if word.startswith("--") else word[1:], 1):
            if letter in "EIS":
                raise CommandError(f"Python's -{letter} turns off the start-up hook that serves the import names")
            if letter in "cm":
                flags, value = word[:position], word[position + 1 :]
                options = [*arguments[:index], *([flags] if flags != "-" else [])]
                return options, [f"-{letter}", *([value] if value else []), *arguments[index + 1 :]]
            if letter in "WX":
                if position == len(word) - 1:
                    next(words, None)
                break
    return arguments, []
