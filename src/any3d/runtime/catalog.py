"""Every kernel that the package carries, and every target that it can be compiled for."""

import re
from pathlib import Path

from any3d.runtime.cxx import CpuTarget
from any3d.runtime.rtc import CudaTarget, HipTarget
from any3d.runtime.source import Source, read_source
from any3d.runtime.target import Target


def package_sources() -> list[Source]:
    """Found by looking, so that a new file needs no entry in any list."""
    return [read_source(path) for path in sorted(Path(__file__).resolve().parents[1].rglob("*.hip"))]


def target_named(arch: str, source: Source) -> Target:
    if re.fullmatch(r"gfx[0-9a-f]{3,4}(:[a-z]+[+-])*", arch):
        return HipTarget(arch)
    if re.fullmatch(r"sm_\d{2,3}", arch):
        return CudaTarget(int(arch[3:]))
    if arch == "cpu":
        return CpuTarget.suiting(source)
    raise ValueError(f"an architecture is gfxNNNN for AMD, sm_NN for NVIDIA, or cpu; got {arch!r}")
