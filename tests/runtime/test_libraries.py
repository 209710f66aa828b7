"""Each layout in which PyTorch's builds bring the vendors' libraries.

The layouts follow PyTorch's torch/cuda/_utils.py and .ci/manywheel/build_rocm.sh, and the rocm_sdk package in ROCm's
TheRock repository.
"""

import ctypes
import sys
import types

import pytest
import torch

from any3d.errors import ToolchainError
from any3d.runtime import libraries
from any3d.runtime.libraries import find_library, loaded_libraries

SYSTEM_ROCM = ["rocm/lib/libamdhip64.so.6", "rocm/lib/libhiprtc-builtins.so.6", "rocm/lib/libhiprtc.so.6"]
SDK_LINUX = [f"site/_rocm_sdk_core/lib/{name}.so.7" for name in ("libamdhip64", "libhiprtc-builtins", "libhiprtc")]
SDK_WINDOWS = [f"site/_rocm_sdk_core/bin/{name}.dll" for name in ("amdhip64_7", "hiprtc-builtins0702", "hiprtc0702")]
WHEEL = ["site/torch/lib/libamdhip64.so", "site/torch/lib/libamd_comgr.so", "site/torch/lib/libhiprtc.so"]
HIP_SDK_WINDOWS = ["rocm/bin/amdhip64_6.dll", "rocm/bin/hiprtc-builtins0604.dll", "rocm/bin/hiprtc0604.dll"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lays out empty files, and says which of them are loaded."""
    for variable in ("ANY3D_HIPRTC", "ANY3D_NVRTC", "ROCM_HOME", "HIP_PATH", "CUDA_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    monkeypatch.setattr(libraries, "_torch_lib", lambda: tmp_path / "site/torch/lib")
    monkeypatch.setitem(sys.modules, "rocm_sdk", None)

    def lay_out(files, loaded=()):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        monkeypatch.setattr(libraries, "loaded_libraries", lambda: [tmp_path / name for name in loaded])
        return lambda name: find_library(name).relative_to(tmp_path).as_posix()

    return lay_out


@pytest.mark.parametrize("loaded", [0, 1, 3], ids=["nothing loaded", "runtime loaded", "all loaded"])
@pytest.mark.parametrize("layout", [WHEEL, SDK_LINUX, SDK_WINDOWS], ids=["torch/lib", "rocm_sdk", "rocm_sdk Windows"])
def test_pytorchs_own_copy_wins_over_a_system_rocm(layout, loaded, machine, tmp_path, monkeypatch):
    if layout is not WHEEL:
        paths = {"amdhip64": [tmp_path / layout[0]], "hiprtc": [tmp_path / layout[2]]}
        monkeypatch.setitem(sys.modules, "rocm_sdk", types.SimpleNamespace(find_libraries=paths.get))
    find = machine(layout + SYSTEM_ROCM, layout[:loaded])
    assert [find("amdhip64"), find("hiprtc")] == [layout[0], layout[2]]


@pytest.mark.parametrize("layout", [SYSTEM_ROCM, HIP_SDK_WINDOWS], ids=["Linux", "Windows"])
def test_a_pytorch_built_against_a_system_rocm(layout, machine):
    find = machine(layout)
    assert [find("amdhip64"), find("hiprtc")] == [layout[0], layout[2]]


def test_the_loaded_runtime_wins_over_an_unloaded_copy_in_the_wheel(machine):
    find = machine(WHEEL + SYSTEM_ROCM, SYSTEM_ROCM[:1])
    assert [find("amdhip64"), find("hiprtc")] == [SYSTEM_ROCM[0], SYSTEM_ROCM[2]]


def test_of_two_loaded_runtimes_the_one_beside_pytorch_wins(machine):
    assert machine(WHEEL + SYSTEM_ROCM, SYSTEM_ROCM + WHEEL)("amdhip64") == WHEEL[0]


@pytest.mark.parametrize(
    ("cuda", "expected"),
    [("12.4", "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"), ("13.0", "site/nvidia/cu13/lib/libnvrtc.so.13")],
)
def test_nvrtc_comes_from_the_wheel_of_pytorchs_cuda_version(cuda, expected, machine, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    wheels = ["cuda_nvrtc/lib/libnvrtc.so.12", "cu13/lib/libnvrtc.so.13", "cu13/lib/libnvrtc.alt.so.13"]
    assert machine([*(f"site/nvidia/{name}" for name in wheels), "cuda/lib64/libnvrtc.so"])("nvrtc") == expected


def test_nvrtc_in_a_windows_wheel(machine):
    files = [f"site/torch/lib/{name}.dll" for name in ("nvrtc-builtins64_128", "nvrtc64_120_0.alt", "nvrtc64_120_0")]
    assert machine(files)("nvrtc") == files[2]


def test_the_variable_overrides_everything_and_must_name_a_file(machine, tmp_path, monkeypatch):
    find = machine(WHEEL + SYSTEM_ROCM, WHEEL)
    monkeypatch.setenv("ANY3D_HIPRTC", str(tmp_path / SYSTEM_ROCM[2]))
    assert find("hiprtc") == SYSTEM_ROCM[2]
    monkeypatch.setenv("ANY3D_HIPRTC", str(tmp_path / "rocm"))
    with pytest.raises(ToolchainError, match="ANY3D_HIPRTC should name the hiprtc library's file"):
        find("hiprtc")


def test_a_missing_library_says_where_it_was_sought(machine, monkeypatch):
    monkeypatch.setattr(libraries, "_matching", lambda name, paths: [])  # whatever this machine really has
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    with pytest.raises(ToolchainError, match=r"comes with PyTorch's ROCm builds.*ANY3D_HIPRTC.*torch/lib.*/opt/rocm"):
        machine([])("hiprtc")


def test_loaded_libraries_are_read_from_the_process():
    assert libraries._torch_lib() / "libtorch_cpu.so" in loaded_libraries()


def test_loaded_libraries_on_windows_with_a_stand_in_for_kernel32(monkeypatch):
    modules = {0x7FF8_0000_0000: "C:/Python/python.exe", 0x7FF9_0000_0000: "C:/Users/Zoë/amdhip64_7.dll"}

    def enumerate_modules(process, handles, size, used):
        handles[:2], used[0] = list(modules), 2 * ctypes.sizeof(ctypes.c_void_p)
        return 1

    def module_name(handle, buffer, size):
        buffer.value = modules[handle.value]
        return len(buffer.value)

    kernel32 = types.SimpleNamespace(K32EnumProcessModules=enumerate_modules, GetModuleFileNameW=module_name)
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "CDLL", {"kernel32": kernel32}.get)
        patch.setattr(sys, "platform", "win32")
        found = find_library("amdhip64")
    assert found.as_posix() == "C:/Users/Zoë/amdhip64_7.dll"
