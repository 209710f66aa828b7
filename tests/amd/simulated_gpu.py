"""A simulated GPU under AMD's real runtime, which allows only one. It records each launch."""

import ctypes
import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

COMPUTE_UNITS = 4
FIRST_SIMD = 1 << 31


class Dispatch(NamedTuple):
    queue: int
    threads: tuple[int, int, int]
    block: tuple[int, int, int]
    lds_bytes: int
    wave: int
    arguments: bytes


class Hip:
    """The runtime, loaded before any3d looks for it, as PyTorch would have done."""

    def __init__(self, arch, folder, execute=None):
        self.dispatches, self.streams = start(arch, folder, execute), {}
        self.library = ctypes.CDLL("libamdhip64.so.7")
        self.call("Init", 0)

    def call(self, name, *arguments):
        assert getattr(self.library, f"hip{name}")(*arguments) == 0, name

    def result(self, name, *arguments, kind=ctypes.c_void_p):
        value = kind()
        self.call(name, ctypes.byref(value), *arguments)
        return value.value

    def dispatch_of(self, kernel, threads, *arguments):
        self.dispatches.clear()
        kernel.launch(threads, *arguments)
        self.call("DeviceSynchronize")
        (dispatch,) = self.dispatches
        return dispatch


def start(arch, folder, execute=None):
    """Call before the first HIP call. Returns the list to which launches are added.

    Nothing runs, unless `execute` is given, which is called like the emulator's `dispatch`.
    """
    model = folder / "libsimulated_gpu.so"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-pthread", Path(__file__).with_suffix(".c"), "-o", model], check=True
    )
    write_topology(folder / "topology", arch)
    os.environ.update(HSA_MODEL_TOPOLOGY=str(folder / "topology"), HSA_MODEL_LIB=str(model))
    # The model has no copy engines, interrupts or images, and cannot pin user memory (the last figure is in MiB).
    os.environ.update(
        HSA_ENABLE_SDMA="0", HSA_ENABLE_INTERRUPT="0", HSA_DISABLE_IMAGE="1", GPU_PINNED_MIN_XFER_SIZE="4096"
    )
    dispatches = []

    @ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)
    def record(memory, packet, queue):
        *sizes, lds, descriptor, arguments = struct.unpack("<4x3H2x3I4xIQQ", ctypes.string_at(memory + packet, 48))
        argument_bytes, properties = struct.unpack("<8xI44xH", ctypes.string_at(memory + descriptor, 58))
        packed = ctypes.string_at(memory + arguments, argument_bytes)
        dispatches.append(
            Dispatch(queue, tuple(sizes[3:]), tuple(sizes[:3]), lds, 32 if properties >> 10 & 1 else 64, packed)
        )
        if execute:
            grid = [-(-threads // block) for threads, block in zip(sizes[3:5], sizes[:2], strict=True)]
            execute(arch, descriptor, arguments, grid, sizes[0], 0, memory)

    start.callback = record  # C holds no reference
    ctypes.c_void_p.in_dll(ctypes.CDLL(str(model)), "on_dispatch").value = ctypes.cast(record, ctypes.c_void_p).value
    return dispatches


def gpu_properties(arch):
    major, minor, stepping = int(arch[3:-2]), int(arch[-2], 16), int(arch[-1], 16)
    cdna = major == 9
    return {
        "gfx_target_version": major * 10000 + minor * 100 + stepping,
        "wave_front_size": 64 if cdna else 32,
        "max_waves_per_simd": 8 if cdna else 16,
        "simd_per_cu": 4 if cdna else 2,
        "simd_count": COMPUTE_UNITS * 4,
        "cu_per_simd_array": COMPUTE_UNITS * (1 if cdna else 2),
        "simd_id_base": FIRST_SIMD,
        "location_id": 768,
        "drm_render_minor": 128,
        **{"cpu_cores_count": 0, "array_count": 1, "simd_arrays_per_engine": 1, "num_xcc": 1, "lds_size_in_kb": 64},
        **{"max_slots_scratch_cu": 32, "num_cp_queues": 8, "num_sdma_engines": 0, "caches_count": 2},
        **{"vendor_id": 0x1002, "device_id": 0x7FFF, "max_engine_clk_fcompute": 1000, "fw_version": 1000},
        "capability": 2 << 12,
    }


def write_topology(root, arch):
    """The files that the kernel driver would publish: node 0 is the CPU, and node 1 the GPU."""
    files = {"generation_id": "1", "system_properties": {"platform_oem": 0, "platform_id": 0, "platform_rev": 0}}
    cpu = {"cpu_cores_count": os.cpu_count(), "simd_count": 0, "cpu_core_id_base": 0, "caches_count": 0}
    for node, properties in enumerate([cpu, gpu_properties(arch)]):
        memory = {"heap_type": node, "size_in_bytes": 4 << 30, "flags": 0, "width": 64, "mem_clk_max": 1000}
        link = {"type": 2, "node_from": node, "node_to": 1 - node, "weight": 20, "flags": 1}
        own = {"gpu_id": str(2 * node), "name": arch, "mem_banks/0/properties": memory, "io_links/0/properties": link}
        own["properties"] = properties | {"mem_banks_count": 1, "io_links_count": 1, "p2p_links_count": 0}
        files |= {f"nodes/{node}/{name}": value for name, value in own.items()}
    for i in range(2):
        cache = {"processor_id_low": FIRST_SIMD, "level": i + 1, "size": 32 << 6 * i, "cache_line_size": 128, "type": 9}
        files[f"nodes/1/caches/{i}/properties"] = cache
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        lines = [value] if isinstance(value, str) else [f"{key} {number}" for key, number in value.items()]
        (root / name).write_text("\n".join(lines) + "\n")
