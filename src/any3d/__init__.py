"""Run programs written for CUDA-only 3D libraries on AMD, NVIDIA and CPU.

Importing this package does not import PyTorch, because `any3d run` imports it at the start of every child process.
"""

import importlib
from types import ModuleType

from any3d.dropin import install

__version__ = "0.1.0"
__all__ = ["__version__", "install"]

_LAZY_PACKAGES = ("attention", "geometry", "mesh", "sparse", "splat")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
