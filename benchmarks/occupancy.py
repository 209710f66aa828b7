"""Registers, LDS and waves per SIMD of the kernels that take most time, as hipRTC compiles them. It needs no GPU.

python tests/amd/toolchains.py rocm7 benchmarks/occupancy.py

The limits are those of AMD's guides to RDNA3, RDNA4 and CDNA3. Four SIMDs share one LDS on each of them.
"""

from pathlib import Path
from typing import NamedTuple

import any3d
from any3d.runtime.code_object import kernel_resources
from any3d.runtime.rtc import HipTarget
from any3d.runtime.source import read_source


class Limits(NamedTuple):
    registers: int
    granule: int
    lds_bytes: int
    waves: int


RDNA = Limits(1536, 24, 2**17, 16)
TARGETS = {"gfx1100": RDNA, "gfx1201": RDNA, "gfx942": Limits(512, 8, 2**16, 8)}
KERNELS = {
    "splat/blend": ["blend_forward"],
    "splat/blend_backward": ["blend_backward"],
    "splat/tiles": ["tiles_sort"],
    "splat/harmonics": ["harmonics_backward"],
    "image/photometric_loss": ["photometric_loss_forward"],
    "mesh/rasterize": ["rasterize_large"],
    "mesh/rasterize_regions": ["rasterize_regions"],
    "mesh/texture": ["texture_backward"],
    "mesh/antialias": ["antialias_forward"],
    "mesh/render": ["render_shade", "render_antialias", "render_shade_backward"],
}


def waves_per_simd(used, block, limits):
    by_registers = limits.registers // (-(-used.vector_registers // limits.granule) * limits.granule)
    by_lds = limits.lds_bytes // max(used.lds_bytes, 1) * (block // used.wave) // 4
    return min(by_registers, by_lds, limits.waves)


def cell(arch, source, name):
    target = HipTarget(arch)
    used = kernel_resources(target.build(source, source.variants[0]))[name]
    waves = waves_per_simd(used, target.block_size(source), TARGETS[arch])
    return f"{used.vector_registers}, {used.lds_bytes / 1024:.1f}, **{waves}**"


if __name__ == "__main__":
    print("| Kernel |", " | ".join(TARGETS), "|\n" + "|---" * 4 + "|")
    for file, names in KERNELS.items():
        source = read_source(Path(any3d.__file__).with_name(file.partition("/")[0]) / f"{file.partition('/')[2]}.hip")
        for name in names:
            print(f"| `{name}` |", " | ".join(cell(arch, source, name) for arch in TARGETS), "|")
