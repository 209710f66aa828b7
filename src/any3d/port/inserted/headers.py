"""A file that hipify passes over keeps its CUDA names, and includes the CUDA originals of the headers it renamed."""

import functools
import os
from typing import Any


def _any3d_thorough_hipify() -> Any:
    """A context in which PyTorch's hipify renames .inl files and their kin, and reads what compilers read."""
    from unittest import mock

    from torch.utils.hipify import hipify_python

    hipify, headers = hipify_python.hipify, (".cuh", ".h", ".hpp", ".hh", ".hxx", ".inl", ".inc", ".ipp", ".tpp")

    def hipify_all(**options: Any) -> Any:
        options |= {"header_extensions": headers, "extensions": (*headers, ".cu", ".c", ".cc", ".cpp", ".cxx")}
        if not options.get("hipify_extra_files_only"):  # load() also leaves out the headers beside the sources
            beside = sorted({os.path.dirname(source) for source in options["extra_files"]})
            options["header_include_dirs"] = [*options["header_include_dirs"], *beside]
        return hipify(**options)

    def open_any(path: str, mode: str = "r", **_: Any) -> Any:  # with a byte order mark, or not in UTF-8
        return open(path, mode, encoding="utf-8-sig" if mode == "r" else "utf-8", errors="surrogateescape")

    return mock.patch.multiple(hipify_python, create=True, hipify=hipify_all, open=open_any)


@functools.cache
def _any3d_headers(build: Any) -> Any:
    """Added by `any3d port`. On ROCm, `build` has PyTorch's hipify rename every header that the sources include."""
    import torch

    def build_with_all_headers(*arguments: Any, **options: Any) -> Any:
        with _any3d_thorough_hipify():
            return build(*arguments, **options)

    return build_with_all_headers if torch.version.hip else build
