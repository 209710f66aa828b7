"""The builds of PyTorch: which one is installed, and which one suits this machine.

`python -m any3d.installer.pytorch` installs the one that suits. It needs only the standard library.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

_INDEX = "https://download.pytorch.org/whl/"
_ROCM = "rocm7.2"
_TESTED = "torch==2.13.0"
AMD_DEVICE, NVIDIA_DEVICE = Path("/dev/kfd"), Path("/dev/nvidiactl")


def is_rocm_build() -> bool:
    """Read from PyTorch's files, since importing it takes seconds."""
    spec = importlib.util.find_spec("torch")
    version = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    return bool(version and version.exists() and re.search(r"(?m)^hip\b.*= *['\"]", version.read_text()))


def index_of(version: str) -> list[str] | None:
    """pip's arguments for the index that has this build of PyTorch, or None for a vendor's or a user's own build."""
    build = version.partition("+")[2]
    if not build:
        return None if is_rocm_build() else []
    return ["--index-url", _INDEX + build] if re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", build) else None


def choices() -> list[list[str]]:
    """pip's arguments for the builds that suit this machine, with the best first."""
    if NVIDIA_DEVICE.exists():
        return [[_TESTED]]
    if AMD_DEVICE.exists():
        return [["torch", "--index-url", _INDEX + _ROCM]]
    # The default build runs on a CPU too, and is only larger. It serves where PyTorch's index cannot be reached.
    return [[_TESTED, "--index-url", _INDEX + "cpu", "--retries", "0"], [_TESTED]]


def main() -> int:
    for arguments in choices():
        print("pip install", *arguments, flush=True)
        if not subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-compile", *arguments]).returncode:
            return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
