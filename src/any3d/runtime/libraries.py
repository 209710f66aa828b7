"""Finding the copies of the vendors' libraries that PyTorch uses.

A second HIP runtime in one process would not know PyTorch's memory or streams, so a copy that is already loaded always
wins, and the search then works outward from PyTorch's own folders.
"""

import ctypes
import ctypes.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from any3d.errors import ToolchainError
from any3d.runtime.host import loaded_libraries

# File names on Linux and Windows. None of them matches the "-builtins" library that lies beside each compiler.
_FILE_NAMES = {
    "amdhip64": r"libamdhip64(-[0-9a-f]{8})?\.so[.\w-]*|amdhip64(_\d+)?\.dll",
    "hiprtc": r"libhiprtc(-[0-9a-f]{8})?\.so[.\w-]*|hiprtc\d+\.dll",
    "nvrtc": r"libnvrtc(-[0-9a-f]{8})?\.so[.\d]*|nvrtc64_\d+_\d+\.dll",
}
_OVERRIDES = {"hiprtc": "ANY3D_HIPRTC", "nvrtc": "ANY3D_NVRTC"}


def find_library(name: str) -> Path:
    """The file to load for "amdhip64", "hiprtc" or "nvrtc"."""
    variable = _OVERRIDES.get(name)
    if variable and (chosen := os.environ.get(variable)):
        if not Path(chosen).is_file():
            raise ToolchainError(f"{variable} should name the {name} library's file, but {chosen} is not a file")
        return Path(chosen)
    loaded = loaded_libraries()
    if found := _matching(name, loaded):
        return min(found, key=lambda path: not path.is_relative_to(_torch_lib().parents[1]))
    searched = []
    for folder in _cuda_folders() if name == "nvrtc" else _rocm_folders(name, loaded):
        if folder.is_dir() and (found := _matching(name, sorted(folder.iterdir()))):
            return found[0]
        searched.append(str(folder))
    if on_loader_path := ctypes.util.find_library(name):
        load_library(Path(on_loader_path))
        if found := _matching(name, loaded_libraries()):
            return found[0]
    advice = f", or set {variable} to the library's file" if variable else ""
    raise ToolchainError(
        f"cannot find the {name} library. It comes with PyTorch's {'CUDA' if name == 'nvrtc' else 'ROCm'} builds, and "
        f"this is PyTorch {torch.__version__}. Install such a build{advice}. Searched: {', '.join(searched)}"
    )


def load_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ToolchainError(f"cannot load {path}: {error}") from None


def _matching(name: str, paths: list[Path]) -> list[Path]:
    return [path for path in paths if re.fullmatch(_FILE_NAMES[name], path.name, re.IGNORECASE)]


def _torch_lib() -> Path:
    return Path(torch.__file__).resolve().with_name("lib")


def _rocm_folders(name: str, loaded: list[Path]) -> Iterator[Path]:
    yield from (runtime.parent for runtime in _matching("amdhip64", loaded))
    yield _torch_lib()
    try:
        import rocm_sdk

        yield from (Path(path).parent for path in rocm_sdk.find_libraries(name))
    except (ImportError, FileNotFoundError):
        pass
    for root in filter(None, [*map(os.environ.get, ("ROCM_PATH", "ROCM_HOME", "HIP_PATH")), "/opt/rocm"]):
        yield from (Path(root, folder) for folder in ("lib", "lib64", "bin"))


def _cuda_folders() -> Iterator[Path]:
    yield _torch_lib()
    # NVIDIA's wheels moved from nvidia/cuda_nvrtc to nvidia/cu13 with CUDA 13, and both may be installed.
    major = int((torch.version.cuda or "13").split(".")[0])
    package = f"cu{major}" if major >= 13 else "cuda_nvrtc"
    for site in dict.fromkeys([_torch_lib().parents[1], *map(Path, sys.path)]):
        if (site / "nvidia" / package).is_dir():
            yield from (site / "nvidia" / package / folder for folder in ("lib", "bin"))
    for root in filter(None, [*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")), "/usr/local/cuda"]):
        yield from (Path(root, folder) for folder in ("lib64", "bin"))
