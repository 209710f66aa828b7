"""Finding ROCm's compiler."""

import importlib.util
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from any3d.errors import ToolchainError

# Or hipcc turns to nvcc where it has doubts about its clang.
ENVIRONMENT = {"HIP_PLATFORM": "amd"}

_ADVICE = (
    "Install ROCm's hipcc and headers (the packages hipcc and hip-dev, or `pip install 'rocm[devel]'` from AMD's "
    "index), and set ROCM_PATH to their folder or ANY3D_HIPCC to the program. No GPU is needed"
)


def find_hipcc() -> Path:
    if chosen := os.environ.get("ANY3D_HIPCC"):
        if not (found := shutil.which(chosen)):
            raise ToolchainError(f"ANY3D_HIPCC is {chosen}, which is not a program. {_ADVICE}")
        return Path(found).resolve()
    for folder in [*(os.path.join(home, "bin") for home in _homes()), None]:
        if found := shutil.which("hipcc", path=folder):
            return Path(found).resolve()
    raise ToolchainError(f"there is no ROCm compiler to check with. {_ADVICE}")


def _homes() -> Iterator[str]:
    yield from filter(None, map(os.environ.get, ("ROCM_HOME", "ROCM_PATH")))
    for package in "_rocm_sdk_devel", "_rocm_sdk_core":  # only the first has the libraries' headers
        if spec := importlib.util.find_spec(package):
            yield from spec.submodule_search_locations or ()
    yield "/opt/rocm"


def describe(hipcc: Path) -> str:
    """Its path and version. This also proves that it starts."""
    try:
        run = subprocess.run([hipcc, "--version"], env=os.environ | ENVIRONMENT, capture_output=True, text=True)
    except OSError as error:
        raise ToolchainError(f"{hipcc} does not start: {error}. {_ADVICE}") from error
    if run.returncode:
        raise ToolchainError(f"{hipcc} does not work: {run.stderr.strip()}\n{_ADVICE}")
    versions = [line.strip() for line in run.stdout.splitlines() if "version" in line]
    return f"{hipcc} ({', '.join(versions[:2])})"
