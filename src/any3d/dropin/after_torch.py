"""Applying `on_cpu` as soon as PyTorch has been imported, and only if it is."""

import importlib
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from any3d.dropin.originals import find_original


def redirecting_spec() -> ModuleSpec | None:
    spec = find_original("torch")
    if spec is not None and spec.origin is not None:
        spec.loader = _Loader("torch", spec.origin)
    return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        importlib.import_module("any3d.dropin.on_cpu").redirect()
