"""Whether an installed original works on this machine's GPU, and so is left alone."""

import functools
import os
import platform
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from any3d.dropin.finder import find_original
from any3d.dropin.libraries import LIBRARIES
from any3d.runtime import host
from any3d.runtime.cache import cached
from any3d.runtime.torch_build import device_choice, installed_build

_SECONDS = 120
# Such as FLASH_ATTENTION_TRITON_AMD_ENABLE, without which flash_attn's back end for AMD does not import.
_SETTINGS = "FLASH_ATTENTION_", "XFORMERS_"
_TRIALS = Path(__file__).with_name("trials.py")
_START = "import runpy, sys; _, file, name, *sys.path = sys.argv; sys.exit(not runpy.run_path(file)[name]())"


class _NoVerdict(Exception):
    """The trial says nothing about the original, because the machine was too busy for it."""


@functools.cache
def works(name: str) -> bool:
    """The trial runs in a process of its own, since a build for another GPU may crash. Its verdict is cached."""
    compiled, spec = LIBRARIES[name].tried, find_original(name)
    if spec is not None and compiled != name:
        spec = PathFinder.find_spec(compiled.rpartition(".")[2], spec.submodule_search_locations or [])
    if spec is None or spec.origin is None:
        return False
    build = [spec.origin, str(os.path.getmtime(spec.origin)), installed_build().version]
    settings = sorted(f"{key}={value}" for key, value in os.environ.items() if key.startswith(_SETTINGS))
    key = [_TRIALS.read_text(encoding="utf-8"), *build, platform.node(), *device_choice(), *settings]
    try:
        return cached(f"trial-{name}", key, lambda: _verdict(name)) == b"works"
    except _NoVerdict:
        return False


def _verdict(name: str) -> bytes:
    environment = os.environ | {"ANY3D_SKIP": ",".join(LIBRARIES), "ANY3D_ONLY": "", "ANY3D_CPU": ""}
    command = [*host.python_command(), "-c", _START, str(_TRIALS), name, *sys.path]
    try:
        run = subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise _NoVerdict from None
    if run.returncode and b"out of memory" in run.stderr:
        raise _NoVerdict
    return b"fails" if run.returncode else b"works"
