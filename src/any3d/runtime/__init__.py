"""From kernel source to launch: compile, cache, bind arguments. The only package that knows a vendor or a system.

Importing it does not import PyTorch, so that `host`, `cache` and `torch_build` also serve the commands that must start
quickly or work without it. Asking for one of the names below does.
"""

import importlib

TYPE_CHECKING = False  # `typing` is too slow to import at every start of Python
if TYPE_CHECKING:
    from typing import Any

    from any3d.runtime.conveniences import clear, planner, zeros_like
    from any3d.runtime.memory import aligned, allocator, empty, empty_like, upload, zeros
    from any3d.runtime.program import Kernel, Program

__all__ = [
    "Kernel",
    "Program",
    "aligned",
    "allocator",
    "clear",
    "empty",
    "empty_like",
    "planner",
    "upload",
    "zeros",
    "zeros_like",
]
_HOMES = dict.fromkeys(["Kernel", "Program"], "program") | dict.fromkeys(
    ["clear", "planner", "zeros_like"], "conveniences"
)


def require_pytorch() -> None:
    """Import PyTorch, or raise an ImportError that says which one to get."""
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            "any3d needs PyTorch 2.4 or later and never installs it: "
            "get the build for your GPU from https://pytorch.org/get-started/locally/",
            name="torch",
        ) from None
    if torch.__version__ < "2.4.0a0":  # a TorchVersion, which compares as a version and not as text
        raise ImportError(f"any3d needs PyTorch 2.4 or later, found {torch.__version__}")


def __getattr__(name: str) -> "Any":
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_pytorch()
    home = _HOMES.get(name, "memory")
    return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{home}"), name))
