"""The system's C++ compiler as a target."""

import ctypes
import functools
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from any3d.errors import CompileError, ToolchainError
from any3d.runtime.cache import cache_dir
from any3d.runtime.source import Source
from any3d.runtime.target import Target

_LIBRARY = "kernels.dll" if sys.platform == "win32" else "kernels.so"
_OPTIONS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
    *("-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fno-exceptions"),
]


class CpuTarget(Target):
    """With `wave` 1, kernels become plain loops. With 32 or 64, each lane is a fiber under the wave scheduler."""

    def __init__(self, wave: int) -> None:
        self.wave = wave
        self.platform_header = "cpu_loops.h" if wave == 1 else "cpu_waves.h"
        self._command, self.compiler = _find_compiler(os.environ.get("CXX", ""))
        # A named level instead of -march=native, so that a home folder shared by unlike machines stays safe.
        avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        self.name = f"{platform.machine().lower()}{'_avx2' if avx2 else ''}"
        self.options = [*self._command[1:], *_OPTIONS, *(["-mavx2", "-mfma"] if avx2 else [])]

    @classmethod
    def suiting(cls, source: Source) -> "CpuTarget":
        """The fastest way in which the source's kernels are right."""
        return cls(1 if source.generic else 32)

    def block_size(self, source: Source) -> int:
        return 1 if self.wave == 1 else source.block

    def epilogue(self, source: Source) -> str:
        entries = ['#line 1 "generated entry points"']
        for name, signature in source.signatures.items():
            values = ", ".join(f"a{i} = *({p.c_type}*)arguments[{i}]" for i, p in enumerate(signature.parameters))
            names = ", ".join(f"a{i}" for i in range(len(signature.parameters)))
            entries.append(f"ANY3D_ENTRY({name}, [{values}] {{ {name}({names}); }})")
        return "\n".join(entries) + "\n"

    def compile(self, text: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="any3d-") as folder:
            source, library = Path(folder, "kernels.cpp"), Path(folder, _LIBRARY)
            source.write_text(text, encoding="utf-8")
            command = [*self._command[:1], *self.options, str(source), "-o", str(library)]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if result.returncode:
                raise CompileError(result.stderr.strip() or f"{command[0]} ended with status {result.returncode}")
            return library.read_bytes()


@functools.cache
def _find_compiler(chosen: str) -> tuple[list[str], str]:
    """The command, and a text that identifies the compiler and the C library that it links against."""
    commands = (
        [[chosen] if shutil.which(chosen) else shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]
    )
    for command in commands:
        if command and shutil.which(command[0]):
            result = subprocess.run([*command, "--version"], capture_output=True, text=True, errors="replace")
            if result.returncode == 0:
                return command, " ".join([result.stdout.partition("\n")[0], "for", sys.platform, *platform.libc_ver()])
    tried = f"CXX={chosen}" if chosen else "c++, g++ and clang++"
    raise ToolchainError(
        f"running kernels on the CPU needs GCC or Clang, and none answered (tried {tried}). "
        "Install one, for example with 'apt install g++', or point CXX at it."
    )


def load_shared(binary: bytes) -> ctypes.CDLL:
    """Load a library from a private copy, so that later damage to the cache cannot reach a running process."""
    failure: OSError | None = None
    for parent in (None, cache_dir()):  # the temporary folder may be mounted noexec
        try:
            with tempfile.TemporaryDirectory(prefix="any3d-", dir=parent, ignore_cleanup_errors=True) as folder:
                Path(folder, _LIBRARY).write_bytes(binary)
                return ctypes.CDLL(str(Path(folder, _LIBRARY)))
        except OSError as error:
            failure = failure or error
    raise ToolchainError(
        f"cannot load compiled CPU kernels: {failure}. Point TMPDIR at a folder that may hold programs."
    )
