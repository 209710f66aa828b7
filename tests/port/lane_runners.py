"""Compiling a CUDA file, and running one block of a kernel `(const unsigned* in, unsigned* out)` from it."""

import ctypes
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest
import torch

from amd.emulator import emulated_backend
from amd.toolchains import library_of
from any3d.runtime.code_object import kernel_metadata
from any3d.runtime.rtc import HipTarget

ROW_BROADCAST_15, ROW_BROADCAST_31 = 0x142, 0x143


def with_hiprtc(path, arch, text=None):
    target = HipTarget(arch)
    target.options.append(f"-I{path.parent}")
    return target.compile(text or path.read_text())


def with_hipcc(path, arch):
    command = library_of("hipcc"), f"--offload-arch={arch}", "--offload-device-only", "--no-gpu-bundle-output", "-c"
    subprocess.run([*command, path, "-o", path.with_suffix(".co")], check=True)
    return path.with_suffix(".co").read_bytes()


def with_nvcc(path, arch):
    if not (nvcc := shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")):
        pytest.skip("needs nvcc")
    subprocess.run([nvcc, f"-arch={arch}", "-cubin", path, "-o", path.with_suffix(".cubin")], check=True)
    return path.with_suffix(".cubin").read_bytes()


def run_emulated(arch, binary, name, block, values, out):
    emulated_backend(arch)
    from amd.emulator import backend, waves

    addresses = np.array([values.ctypes.data, out.ctypes.data], np.uint64)
    pointers = addresses.ctypes.data, addresses.ctypes.data + 8
    arguments = backend.pack_arguments(kernel_metadata(binary)[name], pointers, (1, 1, 1), (*block, 1))
    image, symbols = backend.load_image(binary)
    descriptor = image.ctypes.data + symbols[f"{name}.kd"]
    start_wave, find_source = waves.emu._init_wave, waves.emu._dpp16_ctrl

    def start_in_two_dimensions(entry, first, threads, width, height, *rest):
        return start_wave(entry, first, threads, *block, *rest)

    def with_row_broadcasts(lane, control, *rest):
        """rocPRIM's scans read the last lane of the row before, where the emulator gives the first of the same row."""
        source, *flags = find_source(lane, control, *rest)
        return {ROW_BROADCAST_15: source + 63 & 63, ROW_BROADCAST_31: source * 0 + 31}.get(control, source), *flags

    with mock.patch.multiple(waves.emu, _init_wave=start_in_two_dimensions, _dpp16_ctrl=with_row_broadcasts):
        waves.dispatch(arch, descriptor, arguments.ctypes.data, (1, 1), block[0] * block[1], 0)
    return out


def run_on_nvidia(binary, name, block, values, out):
    tensors = [torch.from_numpy(array.view(np.int32)).cuda() for array in (values, out)]
    driver, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    addresses = np.array([tensor.data_ptr() for tensor in tensors], np.uint64)
    pointers = (ctypes.c_void_p * 2)(addresses.ctypes.data, addresses.ctypes.data + 8)
    assert driver.cuModuleLoadData(ctypes.byref(module), binary) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()) == 0
    assert driver.cuLaunchKernel(function, 1, 1, 1, *block, 1, 0, None, pointers, None) == 0
    torch.cuda.synchronize()
    return tensors[1].cpu().numpy().view(np.uint32)
