"""Every kernel that the package carries, and every target that it can be compiled for."""

import importlib
import re
from pathlib import Path

from any3d.runtime.cxx import CpuTarget
from any3d.runtime.rtc import CudaTarget, HipTarget
from any3d.runtime.source import Source, read_source
from any3d.runtime.target import Target
from any3d.runtime.triton_program import Variant, has_matrix_cores

_ROOT = Path(__file__).resolve().parents[1]


def package_sources() -> list[Source]:
    """Found by looking, so that a new file needs no entry in any list."""
    return [read_source(path) for path in sorted(_ROOT.rglob("*.hip"))]


def triton_variants(arch: str, quick: bool = False) -> list[Variant]:
    """The kernels of each `NAME_triton.py`, as `variants(arch)` in `NAME.py` lists them, or only the first of each."""
    variants: list[Variant] = []
    for path in sorted(_ROOT.rglob("*_triton.py")) if has_matrix_cores(arch) else ():
        launcher = ".".join(path.relative_to(_ROOT.parent).parts).removesuffix("_triton.py")
        variants += importlib.import_module(launcher).variants(arch)
    return list({(each.module, each.name): each for each in reversed(variants)}.values()) if quick else variants


def target_named(arch: str, source: Source) -> Target:
    if re.fullmatch(r"gfx[0-9a-f]{3,4}(:[a-z]+[+-])*", arch):
        return HipTarget(arch)
    if re.fullmatch(r"sm_\d{2,3}", arch):
        return CudaTarget(int(arch[3:]))
    if arch == "cpu":
        return CpuTarget.suiting(source)
    raise ValueError(f"an architecture is gfxNNNN for AMD, sm_NN for NVIDIA, or cpu; got {arch!r}")
