"""The runtime's self-check: compiling, launching, and the wave size that the device reports."""

from pathlib import Path

import torch

from any3d.checking import CHECKS, Check, Lacking
from any3d.runtime import Program, empty, host

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))


def _wave_primitives(device: torch.device) -> float:
    if device.type == "cpu" and not host.HAS_WAVE_SCHEDULER:
        raise Lacking("the CPU runs real waves only on Linux; only your own kernels with barriers or votes need them")
    kernel = _PROGRAM.kernel("wave_primitives", device)
    values = torch.randint(1000, (3 * kernel.block,), dtype=torch.int32)
    got = [empty(len(values), device=device, dtype=dtype) for dtype in (torch.int64, torch.int32, torch.int32)]
    kernel.launch(len(values), values.to(device), *got)

    waves = values.view(-1, kernel.wave).long()
    votes = ((waves & 1) << torch.arange(kernel.wave)).sum(1, keepdim=True).expand_as(waves)
    want = votes, waves.cumsum(1), values.view(-1, kernel.block).flip(1)
    return max((a.cpu() != b.flatten()).double().mean().item() for a, b in zip(got, want, strict=True))


CHECKS["wave primitives"] = Check(_wave_primitives, 0.0)
