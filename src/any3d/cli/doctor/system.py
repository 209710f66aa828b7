"""The facts about a machine that a hardware report needs."""

import os
import platform
from typing import Any

from any3d.runtime import Program  # noqa: F401  (first, for its advice where PyTorch is missing)

# isort: split
import torch

from any3d import __version__
from any3d.cli.options import default_device, parse_device
from any3d.installer.pytorch import AMD_DEVICE, NVIDIA_DEVICE
from any3d.installer.serving import serving_map
from any3d.runtime.cache import cache_dir
from any3d.runtime.catalog import package_sources
from any3d.runtime.devices import backends

_VARIABLE_PREFIXES = ("ANY3D_", "HSA_", "HIP_VISIBLE", "ROCR_VISIBLE", "CUDA_VISIBLE", "TORCH_ROCM_", "PYTORCH_")


def describe(device_name: str, system: dict[str, Any]) -> None:
    """Fills `system` step by step, so that what came before a failure is still reported."""
    build = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    system["any3d"] = __version__
    system["python"] = f"{platform.python_version()} on {platform.platform()}"
    system["pytorch"] = f"{torch.__version__} ({build if torch.version.hip or torch.version.cuda else 'CPU only'})"
    system |= {name: value for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLE_PREFIXES)}
    system["cache"] = str(cache_dir())
    system |= serving_map()

    device = parse_device(default_device() if device_name == "auto" else device_name)
    system["device"] = str(device)
    if device.type == "cuda":
        properties = torch.cuda.get_device_properties(device)
        system["gpu"] = f"{properties.name}, {properties.total_memory / 2**30:.0f} GiB"
    target = backends[device].target(package_sources()[0])
    system |= {"target": target.name, "wave size": target.wave, "compiler": target.compiler}


def unseen_gpu() -> str | None:
    """What to do, if a GPU's driver is loaded and PyTorch has no GPU."""
    if torch.cuda.is_available():
        return None
    otherwise = "To check the CPU alone, pass --device cpu."
    if NVIDIA_DEVICE.exists() and not torch.version.hip:
        return f"Install a CUDA build of PyTorch that the driver supports, and check CUDA_VISIBLE_DEVICES. {otherwise}"
    if not AMD_DEVICE.exists():
        return None
    if not torch.version.hip:
        return f"Install a ROCm build of PyTorch. {otherwise}"
    if not os.access(AMD_DEVICE, os.R_OK | os.W_OK):
        return (
            f"Add your user to the 'render' and 'video' groups, which own {AMD_DEVICE}, and log in again. {otherwise}"
        )
    return f"Check HIP_VISIBLE_DEVICES, and that this ROCm version supports the card. {otherwise}"
