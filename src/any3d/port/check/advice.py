"""How to build a ported tree, and with which of ROCm's packages."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from any3d.port import support
from any3d.port.check.recipes import recipes_of
from any3d.port.libraries import is_vendored
from any3d.port.scripts import is_build_script
from any3d.port.syntax import SourceFile, included_names
from any3d.runtime import host

# By the names of AMD's repository for Debian and Ubuntu. The others end in -devel.
_ALWAYS = "hipcc", "hip-dev", "rocm-device-libs"
_BLAS = "hipblas-dev", "hipblas-common-dev"
_PACKAGES = {
    r"(hip)?cub/|ATen/(cuda|hip)/cub": ("hipcub-dev", "rocprim-dev"),
    r"thrust/|torch/|ATen/|c10/": ("rocthrust-dev", "rocprim-dev"),  # c10::complex converts to Thrust's
    r"ATen/(native/)?(cuda|hip)/": (*_BLAS, "hipblaslt-dev", "hipsparse-dev", "hipsolver-dev", "rocblas-dev"),
    r"cublas|hipblas": _BLAS,
    r"cublasLt|hipblaslt": ("hipblaslt-dev",),
    r"cusparse|hipsparse": ("hipsparse-dev",),
    r"cusolver|hipsolver": ("hipsolver-dev",),
    r"curand|hiprand": ("hiprand-dev", "rocrand-dev"),
    r"cufft|hipfft": ("hipfft-dev",),
    r"nccl\.h|rccl": ("rccl-dev",),
    r"nvToolsExt|nvtx3/": ("roctracer-dev",),
}


class Advice(NamedTuple):
    command: str | None
    """To be run in the tree. There is none for a tree that only CMake builds."""
    packages: list[str]


def build_advice(files: Mapping[str, bytes], archs: Sequence[str]) -> Advice:
    has_cmake = any(posixpath.basename(path) == "CMakeLists.txt" and not is_vendored(path) for path in files)
    has_script = any(map(is_build_script, files, files.values()))
    return Advice(None if has_cmake and not has_script else _command(files, archs), _packages(files))


def _command(files: Mapping[str, bytes], archs: Sequence[str]) -> str:
    """Without the variable, PyTorch builds for the cards that it sees, or for all that it knows."""
    command = _build_command(files)
    return host.with_variable("PYTORCH_ROCM_ARCH", ";".join(archs), command) if archs else command


def _build_command(files: Mapping[str, bytes]) -> str:
    recipes = recipes_of(files)
    if recipes and all(recipe.is_loaded for recipe in recipes):
        return f"python YOUR_PROGRAM.py  {host.COMMENT} the extension is built when it is first loaded"
    scripts = {recipe.script for recipe in recipes if recipe.script and not recipe.is_loaded}
    folders = sorted({posixpath.dirname(script) for script in scripts if posixpath.basename(script) == "setup.py"})
    places = [f"./{folder}" if folder else "." for folder in folders or [""]]
    return host.shell_command(["pip", "install", "--no-build-isolation", *places])


def _packages(files: Mapping[str, bytes]) -> list[str]:
    if host.IS_WINDOWS:
        return ["rocm[devel], from the index of your PyTorch, with Visual Studio's C++ tools"]
    sources = (SourceFile(path, data) for path, data in files.items() if not path.startswith(f"{support.FOLDER}/"))
    names = {name for file in sources if file.is_code for name in included_names(file.data)}
    needed = (group for start, group in _PACKAGES.items() if any(re.match(start, name) for name in names))
    return [*_ALWAYS, *sorted({package for group in needed for package in group})]
