"""Every kernel through the real GPU compilers.

`make test` compiles for a few targets, and `make matrix` for the others. ANY3D_FULL_MATRIX=1 takes every listed variant
of a kernel, and not just the first.
"""

import itertools
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import any3d
from amd.machine_code import has_sums
from amd.toolchains import library_of, run_python
from any3d.runtime.catalog import package_sources

FULL = bool(os.environ.get("ANY3D_FULL_MATRIX"))
TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"]
# The tests of the compile command use these pairs too, and so find the code in the cache.
ALWAYS = ("rocm7", "gfx942"), ("rocm7", "gfx1201"), ("rocm6", "gfx1100")
MATRIX = [
    pytest.param(*cell, marks=() if cell in ALWAYS else pytest.mark.matrix)
    for cell in itertools.product(("rocm6", "rocm7"), TARGETS)
    if cell != ("rocm6", "gfx950")
]
pytestmark = pytest.mark.timeout(1800 if FULL else 300)
KERNELS = {name for source in package_sources() for name in source.signatures}
TRITON_FILES = Path(any3d.__file__).parent.rglob("*_triton.py")
TRITON_KERNELS = {name for path in TRITON_FILES for name in re.findall(r"(?m)^def ([a-z]\w*)", path.read_text())}


def inspect(toolchain, archs, *files):
    run = run_python(toolchain, "-m", "amd.machine_code", archs, "all" if FULL else "first", *files)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize(("toolchain", "arch"), MATRIX)
def test_every_kernel_compiles_without_scratch_or_emulated_atomics(toolchain, arch):
    report = inspect(toolchain, arch)
    assert len(report) >= len(package_sources())
    assert {name: faults for name, faults in report.items() if faults} == {}


@pytest.mark.matrix
def test_the_ordered_sums_compile_at_both_wave_sizes_without_a_float_atomic():
    report = inspect("rocm7", "gfx942,gfx1201", "ordered")
    assert len(report) >= 2 * sum(map(has_sums, package_sources())) > 0
    assert {name: faults for name, faults in report.items() if faults} == {}


@pytest.mark.parametrize(
    ("toolchains", "archs"),
    [
        ("triton", "gfx90a,gfx942,gfx950,gfx1100,gfx1151,gfx1201"),
        ("triton3.2", "gfx90a,gfx942,gfx1100,gfx1151,gfx1201"),
    ],
)
@pytest.mark.matrix
def test_every_triton_kernel_compiles_for_the_matrix_cores(toolchains, archs, monkeypatch):
    monkeypatch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")  # most AMD targets reject a kernel that follows these
    monkeypatch.setenv("TRITON_F32_DEFAULT", "tf32")
    report = inspect(toolchains, archs, "triton")
    assert {tuple(row.split()[:2]) for row in report} == {
        (a, name) for a in archs.split(",") for name in TRITON_KERNELS
    }
    assert {name: faults for name, faults in report.items() if faults} == {}


@pytest.mark.parametrize(
    ("toolchains", "arch"),
    [pytest.param("nvrtc+triton", "sm_86", marks=pytest.mark.matrix), ("rocm6+triton3.2", "gfx1100")],
)
def test_the_compile_command_takes_in_the_triton_kernels(toolchains, arch):
    run = run_python(toolchains, "-m", "any3d", "compile", "--quick", "--arch", arch)
    assert (run.returncode, run.stderr) == (0, "")
    assert set(re.findall(rf"(?m)^{arch} +(\w+)", run.stdout)) == KERNELS | TRITON_KERNELS


@pytest.mark.parametrize("toolchain", ["rocm6", "rocm7"])
def test_planted_scratch_an_unordered_sum_and_an_emulated_atomic_are_found(toolchain, tmp_path):
    (tmp_path / "slow.hip").write_text("""
    KERNEL indexed(int* x) { int a[300]; for (int i = 0; i < 300; i++) a[i] = x[i] * i; x[0] = a[x[1]]; }
    KERNEL adds(double* x) { atomicAdd(x + threadIdx.x, 1.); }
    KERNEL sums(float* x) { atomicAdd(x + threadIdx.x, 1.f); }""")
    ((scratch, unordered, swap),) = inspect(toolchain, "gfx1100", tmp_path / "slow.hip").values()
    assert "indexed uses" in scratch and "order of the threads" in unordered and "compare-and-swap" in swap


def kernels_with_resources(output, arch, wave):
    return set(re.findall(rf"(?m)^{arch} +(\w+) +{wave} +[1-9]\d* +[1-9]\d* +\d+ +0\b", output)) - TRITON_KERNELS


def test_the_compile_command_reports_resources():
    run = run_python("rocm7", "-m", "any3d", "compile", "--quick", "--arch", "gfx942:xnack-")
    assert kernels_with_resources(run.stdout, "gfx942", 64) == KERNELS


def test_the_compile_command_survives_a_crashing_compiler():
    run = run_python("rocm6", "-m", "any3d", "compile", "--quick", "--arch", "gfx950", "--arch", "gfx1100")
    assert kernels_with_resources(run.stdout, "gfx1100", 32) == KERNELS
    assert run.returncode == 1 and "crashed on gfx950" in run.stderr


@pytest.mark.parametrize(
    "arch", ["sm_75", pytest.param("sm_199", marks=pytest.mark.matrix)], ids=["oldest", "newer than the compiler"]
)
def test_every_kernel_compiles_with_nvrtc(arch):
    run = run_python("nvrtc", "-m", "any3d", "compile", "--arch", arch, *([] if FULL else ["--quick"]))
    assert run.returncode == 0, run.stderr
    assert set(re.findall(rf"(?m)^{arch} +(\w+)", run.stdout)) - TRITON_KERNELS == KERNELS


@pytest.mark.parametrize(("toolchain", "arch"), [("rocm6", "gfx1100"), ("rocm7", "gfx942"), ("nvrtc", "sm_90")])
def test_a_compile_error_points_at_our_file_and_line(toolchain, arch, tmp_path):
    (tmp_path / "broken.hip").write_text(
        '#pragma any3d generic\n#include "types.h"\nKERNEL k(int* x) { *x = unknown; }\n'
    )
    script = """
import sys
from any3d.runtime import Program, catalog
source = Program(sys.argv[1]).source
catalog.target_named(sys.argv[2], source).build(source, {})"""
    run = run_python(toolchain, "-c", script, tmp_path / "broken.hip", arch)
    assert re.search(r"(?s)CompileError: cannot compile.*broken\.hip[:(]3\b.*unknown", run.stderr)


def test_the_loaded_hiprtc_is_found_and_needs_no_rocm_install(tmp_path):
    """As in PyTorch's wheels: under an unversioned name, with no headers or bitcode beside it."""
    lib = library_of("rocm6").parent
    shutil.copy(lib / "libhiprtc.so", tmp_path / "libhiprtc.so")
    script = """
import ctypes, sys
from any3d.runtime import catalog, libraries, rtc
ctypes.CDLL(sys.argv[1])
source = catalog.package_sources()[0]
print(libraries.find_library("hiprtc"), rtc.HipTarget("gfx1100").build(source, source.variants[0])[:4])"""
    hidden = {"ANY3D_HIPRTC": "", "ROCM_PATH": "", "ANY3D_CACHE": str(tmp_path), "LD_LIBRARY_PATH": str(lib)}
    run = run_python("rocm6", "-c", script, tmp_path / "libhiprtc.so", **hidden)
    assert run.stdout.split() == [str(tmp_path / "libhiprtc.so"), repr(b"\x7fELF")], run.stderr


def test_16_bit_floats_and_a_shaped_launch_compile_without_a_toolkits_headers(tmp_path, monkeypatch):
    for name in ("ROCM_PATH", "HIP_PATH", "CUDA_HOME", "CUDA_PATH", "CPATH", "CPLUS_INCLUDE_PATH"):
        monkeypatch.delenv(name, raising=False)
    script = """
import pathlib, sys
from any3d.custom.user_source import UserSource
from any3d.runtime import catalog
text = '''KERNEL k(f16* x, bf16* y) {
  extern __shared__ float tile[];
  tile[threadIdx.y] = __saturatef(*x + *y);
  __syncthreads();
  *x = tile[blockIdx.z], *y = tile[thread_index()];
}'''
source = UserSource(pathlib.Path("k.hip"), text).specialised({}, (8, 4), True)
for arch in sys.argv[1:]:
    target = catalog.target_named(arch, source)
    print(target.build(source, {})[:4], [each for each in target.options if each.startswith(("-I", "--include"))])"""
    run = run_python("rocm6+nvrtc", "-c", script, "gfx942", "gfx1100", "sm_75", ANY3D_CACHE=str(tmp_path))
    assert run.stdout.split() == [repr(b"\x7fELF"), "[]"] * 3, run.stderr
