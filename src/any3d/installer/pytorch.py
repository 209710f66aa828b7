"""The builds of PyTorch: which one is installed, and which one suits this machine.

`python -m any3d.installer.pytorch` installs the one that suits. It needs only the standard library.
"""

import importlib.metadata
import re
import subprocess
import sys

from any3d.runtime import host
from any3d.runtime.torch_build import installed_build

PYTORCH_PAGE = "https://pytorch.org/get-started/locally/"
RADEON_PAGE = "https://rocm.docs.amd.com/projects/radeon-ryzen/en/latest/"
_INDEX = "https://download.pytorch.org/whl/"
ROCM_INDEX = _INDEX + "rocm7.2"
_TESTED = "torch==2.13.0"


def is_rocm_build() -> bool:
    return bool(installed_build().hip)


def index_of(version: str) -> list[str] | None:
    """pip's arguments for the index that has this build of PyTorch, or None for a vendor's or a user's own build."""
    build = version.partition("+")[2]
    if not build:
        return None if is_rocm_build() else []
    # AMD's own wheels are named like PyTorch's, as in +rocm7.10.0, and take ROCm from a package called rocm.
    needs = (need for torch in importlib.metadata.distributions(name="torch") for need in torch.requires or ())
    is_amds = re.fullmatch(r"rocm\d+\.\d+\.0", build) or any(re.match(r"rocm($|[^\w-])", need) for need in needs)
    return ["--index-url", _INDEX + build] if re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", build) and not is_amds else None


def choices() -> list[list[str]]:
    """pip's arguments for the builds that suit this machine, with the best first."""
    vendors = {gpu.vendor for gpu in host.gpus()}
    if "NVIDIA" in vendors:
        return [["torch", "--index-url", _INDEX + "cu130"] if host.system_name() == "Windows" else [_TESTED]]
    if "AMD" in vendors:  # only on plain Linux does PyTorch's own index have all that is needed
        return [["torch", "--index-url", ROCM_INDEX]] if host.system_name() == "Linux" else []
    # The default build runs on a CPU too, and is only larger. It serves where PyTorch's index cannot be reached.
    return [[_TESTED, "--index-url", _INDEX + "cpu", "--retries", "0"], [_TESTED]]


def main() -> int:
    if not (builds := choices()):
        print(f"Install PyTorch for your Radeon first, from AMD's page for {host.system_name()} under {RADEON_PAGE}")
    for arguments in builds:
        print("pip install", *arguments, flush=True)
        if not subprocess.run(
            [*host.python_command(), "-m", "pip", "install", "-q", "--no-compile", *arguments]
        ).returncode:
            return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
