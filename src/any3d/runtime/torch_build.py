"""What is known of the installed PyTorch without importing it, which takes seconds."""

import importlib.util
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

ATTENTION_VARIABLE = "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL"
_ALLOCATOR_VARIABLES = "PYTORCH_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"
_DEVICE_VARIABLES = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"


class TorchBuild(NamedTuple):
    version: str
    """Such as 2.9.1+rocm7.2. Empty where PyTorch is missing."""
    hip: str
    """The version of ROCm, or empty."""
    cuda: str
    """The version of CUDA, or empty."""

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))


def installed_build() -> TorchBuild:
    """The build that `import torch` gives."""
    spec = importlib.util.find_spec("torch")
    return read_build(spec.origin if spec else None)


def read_build(origin: str | None) -> TorchBuild:
    """`origin` is the path of PyTorch's `__init__.py`."""
    path = Path(origin or "torch").with_name("version.py")
    text = path.read_text(encoding="utf-8") if origin and path.is_file() else ""
    values = dict(re.findall(r"""(?m)^(\w+)\b.*= *['"](.*)['"]""", text))
    return TorchBuild(*(values.get(name, "") for name in ("__version__", "hip", "cuda")))


def rocm_defaults(build: TorchBuild, environment: Mapping[str, str]) -> dict[str, str]:
    """The settings that a ROCm build should have, less those on which `environment` has made a choice."""
    if not build.hip:
        return {}
    # Without it, attention on a Radeon card stores the whole score matrix.
    defaults = {} if ATTENTION_VARIABLE in environment else {ATTENTION_VARIABLE: "1"}
    if not any(name in environment for name in _ALLOCATOR_VARIABLES):
        # The stages of a pipeline need blocks of very different sizes, and splitting the large ones strands memory.
        # The newer name yields to whichever a program sets. PyTorch 2.9 asks for it too, but ignores it on a GPU.
        defaults[_ALLOCATOR_VARIABLES[0 if build.release >= (2, 10) else 1]] = "max_split_size_mb:512"
    return defaults


def device_choice() -> list[str]:
    """The values of the variables that decide which GPUs PyTorch sees, and what it takes them for."""
    return [os.environ.get(variable, "") for variable in _DEVICE_VARIABLES]


def has_reported_product_fault(arch: str) -> bool:
    """Whether tall matrix products are reported to be wrong on GPUs of this family, which is RDNA4."""
    return arch.startswith("gfx12")
