"""The GPU compilers that `make toolchains` installs, and running Python with one of them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
ROOT = Path(os.environ.get("ANY3D_TOOLCHAINS") or TESTS.parent / ".toolchains")
LIBRARIES = {
    "rocm6": "rocm6/lib/libhiprtc.so.6",
    "rocm7": "rocm7/usr/lib/x86_64-linux-gnu/libhiprtc.so.7",
    "hipcc": "hipcc/bin/hipcc",
    "nvrtc": "nvrtc/nvidia/cu13/lib/libnvrtc.so.13",
    "triton": "triton/triton",
    "triton3.2": "triton3.2/triton",
    "zig": "zig/ziglang",
    **{f"transformers{release}": f"transformers{release}/transformers" for release in ("4.51", "4.57", "5.0", "5.5")},
}


def library_of(toolchain):
    library = ROOT / LIBRARIES[toolchain]
    if not library.exists():
        pytest.skip(f"{toolchain} is not installed: run 'make {'hipcc' if toolchain == 'hipcc' else 'toolchains'}'")
    return library


def python_with(toolchains):
    """The command and the environment of a Python that can load the toolchains, such as "rocm7+triton"."""
    loader, env, paths = [], dict(os.environ), [TESTS]
    for toolchain in toolchains.split("+"):
        library = library_of(toolchain)
        if toolchain.startswith("triton"):
            paths.append(library.parent)
            env["TRITON_HIP_LLD_PATH"] = str(ROOT / "lld/bin/ld.lld")
        else:
            env["ANY3D_NVRTC" if toolchain == "nvrtc" else "ANY3D_HIPRTC"] = str(library)
        if toolchain == "rocm7":  # Debian experimental's libraries need its newer C library, and so its loader
            loader = [library.with_name("ld-linux-x86-64.so.2"), "--library-path", library.parent]
    env["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, [*paths, env.get("PYTHONPATH")])))
    return [*loader, sys.executable], env


def run_python(toolchain, *arguments, **variables):
    command, env = python_with(toolchain)
    return subprocess.run([*command, *arguments], env=env | variables, capture_output=True, text=True, timeout=900)


if __name__ == "__main__":  # python tests/amd/toolchains.py rocm7+triton -m pytest ...
    command, env = python_with(sys.argv[1])
    os.execve(command[0], [*command, *sys.argv[2:]], env)
