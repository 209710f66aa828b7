"""`any3d run`: become Python, with the original import names served."""

import os
import signal
import subprocess
import sys

from any3d.dropin import CPU_VARIABLE, chosen_names, export_to_children
from any3d.errors import CommandError
from any3d.installer.pytorch import is_rocm_build

_USAGE = """\
usage: any3d run [--cpu] SCRIPT [ARGS]
       any3d run [--cpu] -m MODULE [ARGS]

Runs Python with any3d serving the original import names, in child processes too.
--cpu sends whatever the program asks of 'cuda' to the CPU. Everything else goes to Python as it is.
ANY3D_ONLY and ANY3D_SKIP choose among the names."""

# Each variable with its default, and the others through which a user may have made the same choice.
_ROCM_DEFAULTS = {
    # Without it, attention on a Radeon card stores the whole score matrix.
    "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL": ("1", ()),
    # The stages of a pipeline need blocks of very different sizes, and splitting the large ones strands memory.
    "PYTORCH_HIP_ALLOC_CONF": ("max_split_size_mb:512", ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")),
}


def main(arguments: list[str]) -> int:
    if on_cpu := arguments[:1] == ["--cpu"]:
        arguments = arguments[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_USAGE, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    _check_python_options(arguments)
    try:
        chosen_names()
    except ValueError as error:
        raise CommandError(error) from None
    export_to_children(os.environ)
    if on_cpu:
        os.environ.update({CPU_VARIABLE: "1", "CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"})
        os.environ.setdefault("TORCH_COMPILE_DISABLE", "1")  # it would only try to trace the redirection
    elif is_rocm_build():
        for name, (value, rivals) in _ROCM_DEFAULTS.items():
            if not any(rival in os.environ for rival in rivals):
                os.environ.setdefault(name, value)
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
