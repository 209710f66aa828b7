"""The rules for headers, names and conditions. test_check.py compiles their results."""

import shutil
from pathlib import Path

import pytest
from torch.utils.hipify import hipify_python

from any3d.port import support
from port.porting import assert_marked, ported


@pytest.mark.parametrize(
    ("header", "twin"),
    [
        ("device_launch_parameters.h", "<hip/hip_runtime.h>"),
        ("cuda_fp8.h", "<hip/hip_fp8.h>"),
        ("cub/warp/warp_scan.cuh", "<hipcub/hipcub.hpp>"),
        ("cooperative_groups/memcpy_async.h", "<hip/hip_cooperative_groups.h>"),
        ("cooperative_groups/reduce.h", '"any3d_port/group_functions_amd.h"'),
        ("math_constants.h", '"any3d_port/math_constants_amd.h"'),
    ],
)
def test_a_header_gets_its_twin_and_is_kept_for_nvidia(header, twin):
    line = f"#include <{header}>  // why"
    files, remarks = ported(f"{line}\n")
    assert f"#ifdef __HIP_PLATFORM_AMD__\n#include {twin}\n#else\n{line}\n#endif\n" in files["kernel.cu"]
    assert twin.startswith("<") or twin.strip('"') in files
    assert not remarks


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("void f() { k << <1, 2 >> > (); }", "k <<<1, 2 >>> ()"),
        ("#  include  <ATen/cuda/CUDAContext.h>\n", "#include <ATen/cuda/CUDAContext.h>"),
        ("namespace cuda = at::cuda;\nvoid f() { cuda::OptionalCUDAGuard guard; }", "at::cuda::OptionalCUDAGuard"),
        ("__global__ void k(__half2* x) { atomicAdd(x, x[1]); }", "stand_ins.h"),
        ("void f() { cub::DoubleBuffer<int> keys; }", "cub_namespace.h"),
        ("__global__ void k(int n, float* x) { float2 v{n, n}; }", "narrowing.h"),
        ("#ifdef __CUDA_ARCH__\nint on_gpu;\n#endif\n", "#ifdef ANY3D_CUDA_ARCH"),
        ("#if __CUDA_ARCH__ >= 350\nint modern;\n#endif\n", "#if ANY3D_CUDA_ARCH >= 350"),
    ],
)
def test_rewritten(before, after):
    files, remarks = ported(before)
    assert after in files["kernel.cu"] and not remarks


@pytest.mark.parametrize(
    "files",
    [
        {"a.cu": "#include <cuda_runtime.h>\n#include <cub/cub.cuh>\nvoid f() { cub::DeviceScan::ExclusiveSum(); }"},
        {"a.cu": '#include "math_constants.h"\n', "math_constants.h": ""},
        {"sample.cpp": "#include <cuda.h>\nint main(int count, char**) { float x[] = {count}; }"},
        {"a.cu": "#ifndef USE_ROCM\n#include <mma.h>\n#endif\n"},
        {"a.cu": "#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)\nint on_gpu;\n#endif\n"},
        {"a.cu": "void f(int n) { at::cuda::OptionalCUDAGuard guard; float x[] = {1, 2}; torch::empty({n, 3}); }"},
    ],
)
def test_left_alone(files):
    assert ported(files) == (files, [])


@pytest.mark.parametrize(
    "text",
    [
        "#include <mma.h> //! nothing that can stand for <mma.h>\n",
        "#include <cooperative_groups/memcpy_async.h> //! calls its wait()\nvoid f() { cg::wait(group); }",
        "void f() {\n#if __CUDA_ARCH__ >= 800 //! left empty on ROCm\nfast();\n#endif\n}",
        "void f() {\n#if __CUDA_ARCH__ >= 800 //? older NVIDIA cards\nfast();\n#else\nslow();\n#endif\n}",
        "#if CUDA_VERSION >= 11000 //? tests CUDA_VERSION\nint modern;\n#endif\n",
    ],
)
def test_reported(text):
    assert_marked({"kernel.cu": text})


def test_hipify_leaves_our_headers_as_they_are(tmp_path):
    folder = shutil.copytree(Path(support.__file__).with_name("include"), tmp_path / support.FOLDER)
    paths = [str(path) for path in folder.iterdir()]
    options = {"extra_files": paths, "is_pytorch_extension": True, "hipify_extra_files_only": True}
    results = hipify_python.hipify(str(tmp_path), output_directory=str(tmp_path), **options)
    assert paths and [results[path].hipified_path for path in paths] == paths
