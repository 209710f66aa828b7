"""NVRTC and hipRTC, which share one interface under two prefixes."""

import ctypes
import functools
import hashlib
import re
from pathlib import Path
from typing import Any

from any3d.errors import CompileError, ToolchainError
from any3d.runtime.libraries import find_library, load_library
from any3d.runtime.target import Target


class _Rtc:
    def __init__(self, prefix: str, path: Path) -> None:
        self.prefix, self.path = prefix, path
        self._library = load_library(path)
        if not hasattr(self._library, f"{prefix}CompileProgram"):
            raise ToolchainError(f"{path} is not the {prefix} library")
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.call("Version", ctypes.byref(major), ctypes.byref(minor))
        # The reported version misses patch releases, and hipRTC's does not follow ROCm's. The start of the file holds
        # the linker's build id.
        with path.open("rb") as file:
            build = hashlib.sha256(file.read(1 << 16)).hexdigest()[:12]
        self.identity = f"{path.resolve().name}, API {major.value}.{minor.value}, build {build}-{path.stat().st_size}"

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, self.prefix + name)(*arguments):
            describe = getattr(self._library, f"{self.prefix}GetErrorString")
            describe.restype = ctypes.c_char_p
            raise CompileError(f"{self.prefix}{name}: {describe(status).decode()}")

    def compile(self, text: str, options: list[str], output: str) -> bytes:
        program = ctypes.c_void_p()
        self.call("CreateProgram", ctypes.byref(program), text.encode(), b"any3d_program", 0, None, None)
        try:
            try:
                self.call("CompileProgram", program, len(options), _strings(options))
            except CompileError as error:
                log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
                raise CompileError(f"{log}\n{error} (from {self.path})") from None
            return self._fetch(program, output)
        finally:
            self.call("DestroyProgram", ctypes.byref(program))

    def _fetch(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self.call(f"Get{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            self.call(f"Get{what}", program, buffer)
        return buffer.raw


def _strings(texts: list[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


@functools.cache
def _open(prefix: str, path: Path) -> _Rtc:
    if prefix == "nvrtc":
        # NVRTC opens its builtins by bare name, which finds a copy inside a wheel only if that is already loaded.
        for builtins in path.parent.glob("*nvrtc-builtins*"):
            if re.fullmatch(r"libnvrtc-builtins\.so[.\d]+|nvrtc-builtins64_\d+\.dll", builtins.name):
                load_library(builtins)
    return _Rtc(prefix, path)


class CudaTarget(Target):
    platform_header = "cuda.h"
    wave = 32

    def __init__(self, capability: int) -> None:
        self._rtc = _open("nvrtc", find_library("nvrtc"))
        self.name, self.compiler = f"sm_{capability}", self._rtc.identity
        count = ctypes.c_int()
        self._rtc.call("GetNumSupportedArchs", ctypes.byref(count))
        supported = (ctypes.c_int * count.value)()
        self._rtc.call("GetSupportedArchs", supported)
        newest = max((known for known in supported if known <= capability), default=capability)
        # A card that is newer than the compiler gets PTX, which its driver finishes.
        kind, self._output = ("sm", "CUBIN") if newest == capability else ("compute", "PTX")
        self.options = [f"--gpu-architecture={kind}_{newest}", "--std=c++17"]

    def compile(self, text: str) -> bytes:
        return self._rtc.compile(text, list(self.options), self._output)


class HipTarget(Target):
    platform_header = "hip.h"

    def __init__(self, arch: str, wave: int | None = None) -> None:
        """`wave` is the device's own figure; without a device it follows from the architecture."""
        # Code built without the ":sramecc+:xnack-" suffixes loads under any setting of them.
        self.name = arch.split(":")[0]
        self.wave = wave or (64 if self.name.startswith("gfx9") else 32)
        self._rtc = _open("hiprtc", find_library("hiprtc"))
        self.compiler = self._rtc.identity
        # Without the last option a float atomicAdd is a compare-and-swap loop, in case its address is fine-grained host
        # memory, which a tensor's is not. hipRTC 6.3 makes that loop on Radeon cards even of unsafeAtomicAdd.
        self.options = [f"--offload-arch={self.name}", "-std=c++17", "-O3", "-munsafe-fp-atomics"]
        if self.wave == 64:
            self.options.append("-mwavefrontsize64")

    def compile(self, text: str) -> bytes:
        return self._rtc.compile(text, list(self.options), "Code")
