"""Finding a C++ compiler for CPU kernels, and making a shared library with it."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from any3d.errors import CompileError, ToolchainError
from any3d.runtime import host
from any3d.runtime.source import INCLUDE_DIR

_SOURCE, _OBJECT, _LIBRARY = "kernels.cpp", "kernels.obj", f"kernels{host.LIBRARY_SUFFIX}"
_NO_ROOM = re.compile(r"No space left on device|File size limit exceeded|File too large|Disk quota exceeded")


class Compiler(NamedTuple):
    command: list[str]
    identity: str
    """Tells this compiler, with the options that CXX gave it, from any other."""
    linker: list[str] | None
    """LLD, where a Clang on Windows has it. The two then need neither Visual Studio's libraries nor MinGW's."""

    def build(self, text: str, options: Sequence[str], folder: Path) -> bytes:
        """A shared library of `text`. `folder` is an empty one to work in."""
        if self.linker is None:
            commands = [[*self.command, *options, *host.shared_library_options(), _SOURCE, "-o", _LIBRARY]]
        else:
            text += (INCLUDE_DIR / "bare_dll.h").read_text(encoding="utf-8")
            commands = [
                [*self.command, *host.BARE_DLL_TARGET, *options, "-c", _SOURCE, "-o", _OBJECT],
                [*self.linker, *host.bare_dll_options(), _OBJECT, f"-out:{_LIBRARY}"],
            ]
        (folder / _SOURCE).write_text(text, encoding="utf-8")
        # Every path is relative, because MinGW cannot open one that has a letter from outside the code page.
        environment = os.environ | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), ".")
        for command in commands:
            run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
            if run.returncode and (cause := _NO_ROOM.search(run.stderr)):
                raise OSError(cause[0])
            if run.returncode:
                raise CompileError(run.stderr.strip() or f"{command[0]} failed ({host.describe_exit(run.returncode)})")
        return (folder / _LIBRARY).read_bytes()


@functools.cache
def find_compiler(chosen: str) -> Compiler | None:
    """`chosen` is the value of CXX. If it is set, it must work."""
    for name, *arguments in [command_in(chosen)] if chosen.strip() else _usual_commands():
        if path := shutil.which(name):
            command, linker = _with_linker([os.path.abspath(path), *arguments])
            run = subprocess.run([*command, "--version"], capture_output=True, text=True, errors="replace")
            if run.returncode == 0:
                return Compiler(command, " ".join([run.stdout.partition("\n")[0].strip(), *command[1:]]), linker)
    if chosen.strip():
        raise missing_compiler(chosen)
    return None


def command_in(chosen: str) -> list[str]:
    """The value of CXX is a program, whose path may have spaces, or else a program with arguments."""
    return [chosen] if shutil.which(chosen) else host.split_command(chosen)


def missing_compiler(chosen: str) -> ToolchainError:
    tried = f"CXX={chosen}" if chosen else "c++, g++, clang++ and the ziglang package"
    pip = host.shell_command([*host.python_command(), "-m", "pip", "install", "ziglang"])
    return ToolchainError(
        f"running kernels on the CPU needs GCC or Clang, and none answered (tried {tried}). Get one with {pip}, "
        f"which is any3d's extra 'compiler', or {host.COMPILER_ADVICE}, or point CXX at one. A GPU needs none."
    )


def _usual_commands() -> Iterator[list[str]]:
    spec = importlib.util.find_spec("ziglang")
    # Not `zig c++`, which would first build a C++ library that kernels do not use.
    packaged = [[str(Path(spec.origin).with_name(f"zig{host.PROGRAM_SUFFIX}")), "cc"]] if spec and spec.origin else []
    system = [["c++"], ["g++"], ["clang++"]]
    # On Windows, what is on PATH is often an old GCC that came with some other program.
    yield from [*packaged, *system] if host.IS_WINDOWS else [*system, *packaged]


def _with_linker(command: list[str]) -> tuple[list[str], list[str] | None]:
    program = Path(command[0])
    if not host.IS_WINDOWS:
        return command, None
    if program.stem == "zig":  # `zig cc` would first spend minutes on building MinGW's runtime
        return [command[0], "clang", *command[2:]], [command[0], "lld-link"]
    linker = shutil.which("lld-link", path=program.parent) if program.stem.startswith("clang") else None
    return command, [linker] if linker else None
