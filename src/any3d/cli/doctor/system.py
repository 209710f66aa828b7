"""The facts about a machine that a hardware report needs."""

import os
import platform
from typing import Any

import torch

from any3d import __version__
from any3d.cli.doctor import gpus
from any3d.cli.options import parse_device
from any3d.installer.serving import serving_map
from any3d.runtime import host
from any3d.runtime.cache import cache_dir
from any3d.runtime.catalog import package_sources
from any3d.runtime.devices import backends
from any3d.runtime.triton_program import triton_version

_VARIABLE_PREFIXES = ("ANY3D_", "HSA_", "HIP_VISIBLE", "ROCR_VISIBLE", "CUDA_VISIBLE", "TORCH_ROCM_", "PYTORCH_")
_SET_BY_THE_DOCTOR = "ANY3D_SPLIT_PRODUCTS"


def describe_software(system: dict[str, Any]) -> None:
    """These functions fill `system` step by step, so that what came before a failure is still reported."""
    build = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    system["any3d"] = __version__
    system["python"] = f"{platform.python_version()} on {host.system_name()} ({platform.platform()})"
    system["pytorch"] = f"{torch.__version__} ({build if torch.version.hip or torch.version.cuda else 'CPU only'})"
    system["triton"] = triton_version() or "none that any3d can use"
    settings = sorted(name for name in os.environ if name.startswith(_VARIABLE_PREFIXES))
    system |= {name: os.environ[name] for name in settings if name != _SET_BY_THE_DOCTOR}
    system["cache"] = str(cache_dir())
    system |= serving_map()


def describe_device(device_name: str, seen: list[gpus.SeenGpu], system: dict[str, Any]) -> torch.device:
    system |= {f"cuda:{index}": str(gpu) for index, gpu in enumerate(seen)}
    if device_name == "auto":
        device_name = f"cuda:{gpus.best_index(seen)}" if seen else "cpu"
    device = parse_device(device_name)
    system["device"] = str(device)
    if device.type == "cuda":
        system["gpu"] = str(seen[device.index])
    source = package_sources()[0]
    target = backends[device].target(source)
    system |= {"target": target.name, "wave size": target.wave, "compiler": target.compiler}
    target.build(source, source.variants[0])  # with no compiler, this tells a warm cache from a cold one
    return device
