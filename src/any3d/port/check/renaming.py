"""Calling PyTorch's hipify as its own builds do."""

import contextlib
import io
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch.utils import cpp_extension
from torch.utils.hipify import hipify_python

from any3d.port.check.recipes import Recipe
from any3d.port.inserted.headers import _any3d_thorough_hipify

_TORCH_INCLUDE = Path(cpp_extension.include_paths()[0])

# hipify recognises PyTorch's own files by their place in its source tree.
_GPU_HEADERS = {"c10/cuda": ".", "ATen/cuda": "aten/src", "ATen/native/cuda": "aten/src", "THC": "aten/src"}
_MADE_BY_CMAKE = {
    "c10/hip/impl/hip_cmake_macros.h": "",
    "aten/src/ATen/hip/HIPConfig.h": "".join(
        f"#define AT_{name}_ENABLED() {int(name == 'ROCM')}\n"
        for name in ("ROCM", "CUDNN", "CUSPARSELT", "HIPSPARSELT", "MAGMA")
    ),
}


def rename_sources(recipe: Recipe, tree: Path, sources: Iterable[str], include_dirs: list[str]) -> dict[str, str]:
    """The file to compile for each source. Only headers within `tree` are renamed, since that writes beside them."""
    paths = {source: str(tree / source) for source in sources}
    within = [folder for folder in include_dirs if Path(folder).is_relative_to(tree)]
    options: dict[str, Any] = {"header_include_dirs": within, "extra_files": list(paths.values())}
    if recipe.is_loaded:
        (folder := tree.with_name("build")).mkdir()
    else:
        folder = tree / recipe.folder
        options |= {"includes": [os.path.join(folder, "*")], "hipify_extra_files_only": True}
    with _any3d_thorough_hipify() if recipe.renames_all_headers else contextlib.nullcontext():
        results = _hipify(folder, is_pytorch_extension=True, **options)
    return {source: results[path].hipified_path or path for source, path in paths.items()}


def make_missing_headers(folder: Path) -> list[str]:
    """The include folders that stand in for the HIP headers, which only a ROCm build of PyTorch has."""
    if (_TORCH_INCLUDE / "c10/hip/HIPStream.h").exists():
        return []
    for headers, place in _GPU_HEADERS.items():
        if (_TORCH_INCLUDE / headers).is_dir():
            shutil.copytree(_TORCH_INCLUDE / headers, folder / place / headers)
    _hipify(folder, includes=[os.path.join(folder, "*")])
    for path, text in _MADE_BY_CMAKE.items():
        (folder / path).write_text(text)
    for headers, place in _GPU_HEADERS.items():
        shutil.rmtree(folder / place / headers, ignore_errors=True)
    return [str(folder), str(folder / "aten/src")]


def _hipify(folder: Path, **options: Any) -> Any:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return hipify_python.hipify(
            project_directory=str(folder), output_directory=str(folder), show_progress=False, **options
        )
