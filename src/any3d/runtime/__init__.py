"""From kernel source to launch: compile, cache, bind arguments. The only package that knows a vendor."""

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

from any3d.runtime.memory import aligned, clear, empty, empty_like, upload, zeros, zeros_like
from any3d.runtime.program import Kernel, Program, planner

__all__ = ["Kernel", "Program", "aligned", "clear", "empty", "empty_like", "planner", "upload", "zeros", "zeros_like"]
