"""The CPU back end with its kernels under sanitizers, and the environment that a process needs to load them."""

import ctypes
import functools
import hashlib
import os
import subprocess
from pathlib import Path
from unittest import mock

from any3d.runtime.cpu import CpuBackend
from any3d.runtime.cxx import CpuTarget, load_shared

# A NaN or a huge float converts to a different integer on each vendor's hardware, so no such conversion may happen.
# A vector load that is not aligned stops a GPU.
_SANITIZERS = (
    "address,float-cast-overflow,signed-integer-overflow,shift-exponent,integer-divide-by-zero,bounds,alignment"
)
_OPTIONS = [
    *(f"-fsanitize={_SANITIZERS}", "-fno-sanitize-recover=all", "-g1"),
    *("-Og", "--param=asan-instrumentation-with-call-threshold=0"),  # quick to compile, which is most of the cost
]
_ASAN_OPTIONS = [
    "detect_leaks=0",
    "detect_stack_use_after_return=0",  # its fake stacks are per thread, and not per fiber
    "malloc_context_size=0",
    "quarantine_size_mb=16",
    "malloc_fill_byte=127:max_malloc_fill_size=1000000",  # memory that nothing wrote reads as a wild index
]


@functools.cache
def runtime_libraries():
    """What must be loaded before Python, or None. ASan needs the C++ library at hand to let PyTorch throw."""
    target, paths = CpuTarget(1), []
    for name in ("libasan.so", "libstdc++.so"):
        answer = subprocess.run([*target.driver.command, f"-print-file-name={name}"], capture_output=True, text=True)
        paths.append(answer.stdout.strip())
    return paths if all(map(os.path.isabs, paths)) and "clang" not in target.compiler else None


def environment():
    return {
        **os.environ,
        "LD_PRELOAD": " ".join(runtime_libraries()),
        "ASAN_OPTIONS": ":".join(_ASAN_OPTIONS),
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "CUDA_VISIBLE_DEVICES": "",  # a GPU's driver wants addresses that ASan has taken
    }


class _SanitizedTarget(CpuTarget):
    def __init__(self, wave):
        super().__init__(wave)
        self.options = [*self.options, *_OPTIONS]

    def build_text(self, label, text):
        """ASan guards no thread-local variable. With one thread, shared memory need not be one."""
        return super().build_text(label, text.replace("__shared__ static thread_local", "__shared__ static"))


class SanitizedBackend(CpuBackend):
    """For one thread only. It notes the file and name of each kernel that it launches.

    On waves, ASan warns that it ignores a jump between stacks. No frame of a lane is abandoned, so that does no harm.
    """

    def __init__(self, wave, folder):
        super().__init__(wave if wave > 1 else None)
        self.launched, self._folder = set(), folder

    def target(self, source):
        return _SanitizedTarget(super().target(source).wave)

    def load(self, source, binary):
        def watched(name, launch):
            return lambda *arguments: (self.launched.add(f"{source.path}: {name}"), launch(*arguments))

        # A report can name a kernel's lines only while its library is still on disk.
        library = self._folder / f"{source.path.stem}-{hashlib.sha256(binary).hexdigest()[:16]}.so"
        if not library.exists():
            library.write_bytes(binary)

        def load_kept(wanted):
            return ctypes.CDLL(str(library)) if wanted is binary else load_shared(wanted)

        with mock.patch("any3d.runtime.cpu.load_shared", load_kept):
            return {name: watched(name, launch) for name, launch in super().load(source, binary).items()}
