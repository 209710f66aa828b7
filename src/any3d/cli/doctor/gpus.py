"""The GPUs that PyTorch sees, and which of them programs should run on."""

import os
import re
from typing import NamedTuple

import torch

from any3d.cli.doctor import Row
from any3d.runtime import host

# ROCm often calls a Ryzen's GPU a card, since it has memory set aside for it.
_INTEGRATED_ARCHS = re.compile(r"gfx(902|909|90c|103[3567]|1103|115\d)")


class SeenGpu(NamedTuple):
    name: str
    arch: str
    memory: int
    is_integrated: bool
    has_code: bool
    """Whether PyTorch's build lists the architecture."""

    def __str__(self) -> str:
        return f"{self.name}, {self.arch}, {self.memory / 2**30:.0f} GiB" + (", integrated" * self.is_integrated)


def seen_gpus() -> list[SeenGpu]:
    gpus = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        about = torch.cuda.get_device_properties(index)
        arch, has_code = f"sm_{about.major}{about.minor}", True  # NVIDIA's code also runs on later cards
        if torch.version.hip:
            arch, built = about.gcnArchName.partition(":")[0], torch.cuda.get_arch_list()
            has_code = not built or any("generic" in each or each.partition(":")[0] == arch for each in built)
        is_integrated = bool(about.is_integrated or _INTEGRATED_ARCHS.fullmatch(arch))
        gpus.append(SeenGpu(about.name, arch, about.total_memory, is_integrated, has_code))
    return gpus


def best_index(gpus: list[SeenGpu]) -> int:
    """The first card that PyTorch has code for, or failing that the nearest thing to one."""
    return min(range(len(gpus)), key=lambda index: (not gpus[index].has_code, gpus[index].is_integrated))


def findings(gpus: list[SeenGpu], checked: int, is_users_choice: bool) -> list[Row]:
    """Rows for what is amiss with the order of the GPUs, or with the one that is checked."""
    rows, best = [], best_index(gpus)
    if best:
        fault = "is part of the processor" if gpus[0].has_code else "is not supported by this PyTorch"
        detail = f"programs use cuda:0, and {gpus[0].name} {fault}; {gpus[best].name} is cuda:{best}"
        advice = f"Show them that one alone: {host.how_to_set(*_selecting(best))}"
        status = "NOTE" if is_users_choice else "FAIL"
        rows.append({"name": "order of the GPUs", "status": status, "detail": detail, "advice": advice})
    if not gpus[checked].has_code:  # only a note, since the checks show whether it matters
        detail = f"this PyTorch lists {', '.join(torch.cuda.get_arch_list())}, and not {gpus[checked].arch}"
        advice = f"If checks fail, install a build of PyTorch for {gpus[checked].arch}."
        rows.append({"name": "architecture", "status": "NOTE", "detail": detail, "advice": advice})
    return rows


def _selecting(index: int) -> tuple[str, str]:
    """The variable and value that leave only this device. PyTorch's numbers count within any earlier choice."""
    names = ["HIP_VISIBLE_DEVICES"] * bool(torch.version.hip) + ["CUDA_VISIBLE_DEVICES"]
    earlier = next((os.environ[name].split(",") for name in names if os.environ.get(name)), [])
    return names[0], earlier[index].strip() if index < len(earlier) else str(index)
