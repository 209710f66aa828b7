"""Run programs written for CUDA-only 3D libraries on AMD, NVIDIA and CPU.

Importing this package does not import PyTorch, because `any3d run` imports it at the start of every child process.
"""

import importlib

from any3d.dropin import install

TYPE_CHECKING = False  # `typing` is too slow to import at every start of Python
if TYPE_CHECKING:
    from typing import Any

    from any3d.custom import Graph, Kernel, Session, is_available, register_op
    from any3d.custom.capture import capture

__version__ = "0.1.0"
__all__ = ["Graph", "Kernel", "Session", "__version__", "capture", "install", "is_available", "register_op"]

FAMILIES = ("mesh", "soft", "splat", "sparse", "attention", "points", "light", "image", "surface", "fields")
"""The packages of ops. Each has a module `twins`, with the references and the cases of its ops."""


def __getattr__(name: str) -> "Any":
    if name in FAMILIES or name == "geometry":
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.custom"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
