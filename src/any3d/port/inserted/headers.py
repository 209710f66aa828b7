"""A file that hipify passes over keeps its CUDA names, and includes the CUDA originals of the headers it renamed."""

import functools
import os
from typing import Any


def _any3d_hipify_options(options: dict) -> dict:
    """PyTorch leaves out .inl files and their kin, and in load() also the headers that lie beside the sources."""
    headers = ".cuh", ".h", ".hpp", ".hh", ".hxx", ".inl", ".inc", ".ipp", ".tpp"
    wider = {**options, "header_extensions": headers, "extensions": (*headers, ".cu", ".c", ".cc", ".cpp", ".cxx")}
    if not options.get("hipify_extra_files_only"):
        beside = sorted({os.path.dirname(source) for source in options["extra_files"]})
        wider["header_include_dirs"] = [*options["header_include_dirs"], *beside]
    return wider


@functools.cache
def _any3d_headers(build: Any) -> Any:
    """Added by `any3d port`. On ROCm, `build` has PyTorch's hipify rename every header that the sources include."""
    import torch

    def build_with_all_headers(*arguments: Any, **options: Any) -> Any:
        from unittest import mock

        from torch.utils.hipify import hipify_python

        hipify = hipify_python.hipify
        with mock.patch.object(hipify_python, "hipify", lambda **given: hipify(**_any3d_hipify_options(given))):
            return build(*arguments, **options)

    return build_with_all_headers if torch.version.hip else build
