"""Build scripts: what is written into them, and what a check reads from them."""

import codecs
import json
import subprocess
import sys

import pytest

from any3d.port.check import build_advice
from any3d.port.check.recipes import recipes_of
from any3d.port.inserted.flags import _any3d_hipcc_flags
from any3d.port.porter import port
from port.porting import assert_marked, ported

IMPORTS = "from torch.utils.cpp_extension import CUDAExtension, load\n"
KERNEL = "#include <cuda_runtime.h>\n__global__ void k() {}\n"
# PyTorch's own CUDAExtension, as a ROCm build has it, on the script in the current folder.
BUILD = """
import json, runpy, sys, torch
from torch.utils import cpp_extension
if sys.argv[1] == "rocm":
    torch.version.hip, cpp_extension.IS_HIP_EXTENSION = "7.2.0", True
    cpp_extension.ROCM_HOME, cpp_extension.ROCM_VERSION, cpp_extension.HIP_HOME = "/rocm", (7, 2), None
else:
    cpp_extension.CUDA_HOME = "/cuda"
extension = runpy.run_path("setup.py")["extension"]
print(json.dumps([extension.sources, extension.extra_compile_args]))
"""


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("-O3 -std=c++17 -DN=3 -I/x", "-O3 -std=c++17 -DN=3 -I/x"),
        ("--use_fast_math -lineinfo --expt-relaxed-constexpr -O2", "-O2"),
        ("-gencode arch=compute_80,code=sm_80 -arch=sm_90 -Xptxas -v --threads 4 -O2", "-O2"),
        ("--fmad=false -ftz true --prec-div=false", "-ffp-contract=off -fgpu-flush-denormals-to-zero"),
        ("-Xcompiler -fopenmp,-DX -Xcompiler /MD", "-Xarch_host -fopenmp -DX"),
        ("-U__CUDA_NO_HALF_OPERATORS__ -DWITH_CUDA", "-U__HIP_NO_HALF_OPERATORS__ -D WITH_CUDA"),
    ],
)
def test_flags(given, expected):
    assert _any3d_hipcc_flags(given.split()) == expected.split()


@pytest.fixture
def built(tmp_path):
    script = IMPORTS + 'extension = CUDAExtension("e", ["k.cu"], extra_compile_args={"nvcc": ["-O2", "-lineinfo"]})\n'
    files = {
        "setup.py": script.encode(),
        "k.cu": codecs.BOM_UTF8 + b'#include "body.inl"\n' + KERNEL.encode(),
        "body.inl": "static cudaStream_t stream;  // größer\n".encode("cp1252"),
    }
    for path, data in (files | port(files).files).items():
        (tmp_path / path).write_bytes(data)

    def build(vendor):
        run = subprocess.run([sys.executable, "-c", BUILD, vendor], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout.splitlines()[-1])

    return build


def test_on_rocm_a_ported_script_gives_hipcc_its_flags_and_has_every_file_renamed(built, tmp_path):
    assert built("rocm") == [["k.hip"], {"nvcc": ["-O2"]}]
    source = (tmp_path / "k.hip").read_bytes()
    assert b'#include "body_hip.inl"' in source and codecs.BOM_UTF8 not in source
    assert (tmp_path / "body_hip.inl").read_bytes() == "static hipStream_t stream;  // größer\n".encode("cp1252")


def test_on_nvidia_a_ported_script_builds_as_before(built):
    assert built("cuda") == [["k.cu"], {"nvcc": ["-O2", "-lineinfo"]}]


@pytest.mark.parametrize(
    "script",
    [
        'CUDAExtension("e", ["k.cu"], extra_compile_args={"nvcc": ["-O3"]})',
        'import torch\nCUDAExtension("e", ["k.cu"], extra_compile_args=[] if torch.version.hip else ["-lineinfo"])',
    ],
)
def test_a_script_that_suits_rocm_is_left_alone(script):
    files = {"setup.py": IMPORTS + script, "k.cu": KERNEL}
    assert ported(files) == (files, [])


def test_a_test_for_a_toolkit_also_finds_rocm():
    script = IMPORTS.replace("load", "CUDA_HOME") + 'if CUDA_HOME is not None:\n    CUDAExtension("e", ["k.cu"])\n'
    text = ported({"setup.py": script, "k.cu": KERNEL})[0]["setup.py"]
    assert "CUDA_HOME, ROCM_HOME\n" in text and "if (CUDA_HOME or ROCM_HOME) is not None" in text


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": IMPORTS + 'CUDAExtension("e", [], libraries=["cublas"]) # //! links NVIDIA\'s cublas'},
        {"setup.py": IMPORTS + 'CUDAExtension("e", [], extra_compile_args=["-rdc=true"]) # //! link device code'},
        {"setup.py": "import cpp_extension; print 'old' # //! cannot be read"},
        {"CMakeLists.txt": "project(e LANGUAGES CXX CUDA) # //! CMake builds are not ported"},
    ],
)
def test_reported(files):
    assert_marked(files)


def encoded(script, path="setup.py"):
    return {path: (IMPORTS + script).encode(), "src/a.cu": KERNEL.encode(), "src/b.cpp": b"", "old/c.cu": b""}


@pytest.mark.parametrize(
    "script",
    [
        'CUDAExtension("pkg._C", ["src/a.cu", "src/b.cpp"], define_macros=[("N", 3)])',
        'import glob, os\nhere = os.path.dirname(os.path.abspath(__file__))\nflags = ["-DN=" + "3"]\n'
        'CUDAExtension(name="_C", sources=glob.glob(os.path.join(here, "src", "*.c*")), extra_compile_args=flags)',
        "from pathlib import Path\ndef make(n=3):\n    sources = [str(p) for p in Path('src').rglob('*')]\n"
        "    return CUDAExtension('_C', sources, extra_compile_args={'nvcc': [f'-DN={n}']})\nmake()",
        'def get():\n    return load("_C", [f"src/{x}" for x in ("a.cu", "b.cpp")], extra_cuda_cflags=["-DN=3"])',
    ],
)
def test_sources_and_flags_are_read_from_a_script(script):
    (recipe,) = recipes_of(encoded(script))
    assert (recipe.name, recipe.sources, recipe.device_flags) == ("_C", ["src/a.cu", "src/b.cpp"], ["-DN=3"])


def test_a_script_is_read_without_running_it(tmp_path):
    mark = str(tmp_path / "ran")
    script = f"""
import os, pathlib
open({mark!r}, "w"); os.mkdir({mark!r}); pathlib.Path({mark!r}).touch()
def forever(): return forever() + forever()
while True: pass
CUDAExtension("_C", os.listdir("src")); forever()"""
    (recipe,) = recipes_of(encoded(script))
    assert recipe.sources == ["old/c.cu", "src/a.cu", "src/b.cpp"] and not list(tmp_path.iterdir())


def test_the_advice_follows_the_script_and_the_includes():
    files = encoded('CUDAExtension("_C", ["../src/a.cu"])', "my ext/setup.py") | {"x.h": b"#include <cub/cub.cuh>\n"}
    command, packages = build_advice(files, ["gfx942", "gfx1201"])
    assert command == "PYTORCH_ROCM_ARCH='gfx942;gfx1201' pip install --no-build-isolation './my ext'"
    assert {"hipcc", "hipcub-dev"} <= set(packages) and "hipfft-dev" not in packages
