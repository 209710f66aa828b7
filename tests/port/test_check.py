"""`any3d port --check` with ROCm's real compiler."""

import pytest

from amd.toolchains import library_of
from any3d.cli import main
from any3d.port.check import check

SETUP = """
from torch.utils.cpp_extension import CUDAExtension
flags = {"cxx": ["-DWIDTH=32"], "nvcc": ["-DWIDTH=32", "--use_fast_math", "-Xptxas", "-v"]}
CUDAExtension("e", ["src/kernel.cu", "src/host.cpp"], include_dirs=["include"], extra_compile_args=flags)
"""
EXTENSION = {
    "setup.py": SETUP,
    "include/util.inl": """
#include <cuda_runtime.h>
#include <math_constants.h>
inline __device__ unsigned top(unsigned x) { asm("bfind.u32 %0, %0;" : "+r"(x)); return x; }
""",
    "src/kernel.cu": """
#include <device_launch_parameters.h>
#include "util.inl"
__global__ void k(float* x, int n) {
  float pair[] = {n, WIDTH};
  *x = top(__ballot_sync(0xffffffff, *x > pair[0])) + __frcp_rz(*x) * CUDART_PI_F;
}
void launch(float* x, cudaStream_t stream) { k << <1, WIDTH, 0, stream>> > (x, 1); }
""",
    "src/host.cpp": """
#  include <c10/cuda/CUDAGuard.h>
namespace cuda = at::cuda;
void launch(float* x, cudaStream_t stream);
void run(float* x, c10::Device device) {
  const at::cuda::OptionalCUDAGuard guard(device);
  launch(x + WIDTH, cuda::getCurrentCUDAStream());
}
""",
}


@pytest.fixture
def hipcc(monkeypatch):
    monkeypatch.setenv("ANY3D_HIPCC", str(library_of("hipcc")))


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    return str(folder)


@pytest.mark.hipcc
def test_an_extension_compiles_only_once_it_is_ported(hipcc, tmp_path, capsys):
    alone = {path: text.encode() for path, text in EXTENSION.items() if path != "src/host.cpp"}
    assert not any(result.ok for result in check(tmp_path, alone, ["gfx942"], [], []).results)
    assert main(["port", write(tmp_path, EXTENSION), "--write", "--check", "--arch=gfx942", "--arch=gfx1201"]) == 0
    lines = [line.split() for line in capsys.readouterr().err.splitlines() if line.startswith("ok")]
    expected = [("host", "src/host.cpp"), *((arch, "src/kernel.cu") for arch in ("gfx942", "gfx1201", "host"))]
    assert lines == [["ok", *pair] for pair in expected]
    assert not list(tmp_path.rglob("*hip*"))


@pytest.mark.hipcc
def test_a_tree_that_does_not_compile_is_not_written(hipcc, tmp_path, capsys):
    text = "#include <Size>\n__global__ void k(int* x) { *x = __ballot_sync(~0u, *x) + SIZE + EXTRA; }\n"
    files = {"k.cu": text, "a b/Size": '#include "size.def"\n', "a b/size.def": "#define SIZE 1\n"}
    words = ["port", write(tmp_path, files), "--write", "--check", "--arch=gfx1100", "-I", "a b"]
    assert main(words) == 1 and (tmp_path / "k.cu").read_text() == text
    assert "undeclared identifier 'EXTRA'" in capsys.readouterr().err
    assert main([*words, "-DEXTRA=2"]) == 0 and (tmp_path / "k.cu").read_text() != text


@pytest.mark.hipcc
def test_no_flag_or_name_in_a_tree_starts_a_program(hipcc, tmp_path):
    mark = tmp_path / "ran"
    flags = [f"-DONE=$(touch {mark})", f"-DTWO=`touch {mark}`", "-Xclang", "-load", f"-MF{mark}", "-fplugin=no.so"]
    script = f"from torch.utils.cpp_extension import *\nCUDAExtension('e', ['a; b.cu'], extra_compile_args={flags})"
    files = {"setup.py": script.encode(), "a; b.cu": b"__global__ void k() {}\n"}
    assert [result.ok for result in check(tmp_path, files, ["gfx1100"], [], []).results] == [True, True]
    assert not mark.exists()


@pytest.mark.parametrize(("arch", "message"), [("gfx1201", "which is not a program"), ("sm_90", "such as gfx1201")])
def test_a_check_that_cannot_start_says_why(arch, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ANY3D_HIPCC", str(tmp_path / "missing"))
    assert main(["port", write(tmp_path, EXTENSION), "--check", "--arch", arch]) == 1
    assert message in capsys.readouterr().err
