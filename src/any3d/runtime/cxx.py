"""A C++ compiler for the CPU as a target, and loading what it builds."""

import ctypes
import hashlib
import os
import platform
import sys
import tempfile
from pathlib import Path

import torch

from any3d.atomic import write_atomically
from any3d.errors import ToolchainError
from any3d.runtime import cache, host
from any3d.runtime.compilers import find_compiler, missing_compiler
from any3d.runtime.source import Source
from any3d.runtime.target import Target

_OPTIONS = "-std=c++17", "-O2", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fno-exceptions"


class CpuTarget(Target):
    """With `wave` 1, kernels become plain loops. With 32 or 64, each lane is a fiber under the wave scheduler."""

    def __init__(self, wave: int) -> None:
        self.wave = wave
        self.platform_header = "cpu_loops.h" if wave == 1 else "cpu_waves.h"
        self.driver = find_compiler(os.environ.get("CXX", ""))
        self.compiler = self.driver.identity if self.driver else "none, so only cached kernels can run"
        # A named level instead of -march=native, so that a home folder shared by unlike machines stays safe.
        avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        self.name = f"{platform.machine().lower()}{'_avx2' if avx2 else ''}"
        self.options = [*_OPTIONS, *(["-mavx2", "-mfma"] if avx2 else [])]

    @classmethod
    def suiting(cls, source: Source) -> "CpuTarget":
        """The fastest way in which the source's kernels are right."""
        return cls(1 if source.generic or source.is_independent else 32)

    def block_size(self, source: Source) -> int:
        return 1 if self.wave == 1 and (source.generic or not source.is_independent) else source.block

    def epilogue(self, source: Source) -> str:
        entries = ['#line 1 "generated entry points"']
        for name, signature in source.signatures.items():
            values = ", ".join(f"a{i} = *({p.c_type}*)arguments[{i}]" for i, p in enumerate(signature.parameters))
            names = ", ".join(f"a{i}" for i in range(len(signature.parameters)))
            entries.append(f"ANY3D_ENTRY({name}, [{values}] {{ {name}({names}); }})")
        return "\n".join(entries) + "\n"

    def build_text(self, label: str, text: str) -> bytes:
        """The compiler is named in the entry and not in its key, so that a machine without one can use the entry."""
        label, key = f"{label}-{self.name}", [sys.platform, *platform.libc_ver(), *self.options, text]
        maker, _, binary = (cache.lookup(label, key) or b"").partition(b"\0")
        if not binary or (self.driver and maker != self.compiler.encode()):
            binary = self.compile(text)
            cache.store(label, key, self.compiler.encode() + b"\0" + binary)
        return binary

    def compile(self, text: str) -> bytes:
        if self.driver is None:
            raise missing_compiler("")
        try:
            with tempfile.TemporaryDirectory(prefix="any3d-") as folder:
                return self.driver.build(text, self.options, Path(folder))
        except OSError as error:
            raise ToolchainError(
                f"cannot compile a CPU kernel in the temporary folder ({error.strerror or error}). "
                f"Make room there, or point {host.TEMP_VARIABLE} at another folder."
            ) from None


def load_shared(binary: bytes) -> ctypes.CDLL:
    """Load a library in such a way that later damage to the cache cannot reach a running process."""
    failure: OSError | None = None
    for parent in (None, cache.cache_dir()):  # the temporary folder may be full, or mounted noexec
        try:
            return (_load_kept if host.LOCKS_LOADED_LIBRARIES else _load_private)(binary, parent)
        except OSError as error:
            failure = failure or error
    raise ToolchainError(
        f"cannot load compiled CPU kernels: {failure}. "
        f"{host.TEMP_VARIABLE} must name a folder that has room and may hold programs."
    )


def _load_private(binary: bytes, parent: Path | None) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="any3d-", dir=parent, ignore_cleanup_errors=True) as folder:
        (path := Path(folder, f"kernels{host.LIBRARY_SUFFIX}")).write_bytes(binary)
        return ctypes.CDLL(str(path))


def _load_kept(binary: bytes, parent: Path | None) -> ctypes.CDLL:
    """A file that cannot be deleted while it is loaded is named by its content, so that all processes share one."""
    folder = Path(parent or tempfile.gettempdir(), "any3d-libraries")
    path = folder / f"{hashlib.sha256(binary).hexdigest()[:32]}{host.LIBRARY_SUFFIX}"

    def is_there() -> bool:
        return path.is_file() and path.read_bytes() == binary

    if not is_there():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            write_atomically(path, binary)
        except PermissionError:
            if not is_there():  # or else another process has just written and loaded it
                raise
    return ctypes.CDLL(str(path))
