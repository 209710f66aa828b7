"""What the lane rule rewrites, leaves and reports. test_lanes_programs.py runs the results."""

import re

import pytest

from port.porting import ported

INCLUDE = '#include "any3d_port/lanes.h"\n'


def in_kernel(body):
    return f"__global__ void k(int* x) {{\n{body}\n}}\n"


def rewritten(text):
    texts, remarks = ported(text)
    assert not remarks
    return re.sub(r'#include "any3d_port/.*\n', "", texts["kernel.cu"])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("*x = __ballot_sync(~0u, *x);", "*x = @ballot_sync(~0u, *x);"),
        ("return ::__syncwarp ();", "return ::@syncwarp ();"),
        ("if (*x) f(); else __syncwarp();", "if (*x) f(); else @syncwarp();"),
        ("*x = __any_sync(__activemask(), __all(1));", "*x = @any_sync(@activemask(), @all(1));"),
        ("#define SCALED(a, b) a * __shfl_sync(m, b, 0)", "#define SCALED(a, b) a * @shfl_sync(m, b, 0)"),
        ("#define WAIT __syncwarp()", "#define WAIT @syncwarp()"),
        ("#define VOTE \\\n  ::__ballot_sync", "#define VOTE \\\n  ::@ballot_sync"),
        ("#define TWICE 2 * warpSize", "#define TWICE 2 * @warp_size()"),
        ("#define OF(n) n * warpSize", "#define OF(n) n * @warp_size()"),
        ("EACH(i) { BEGIN x[i] = __lane_id(); END }", "EACH(i) { BEGIN x[i] = @lane_id(); END }"),
        ("*x = f<warpSize>(C10_WARP_SIZE);", "*x = f<@warp_size()>(@warp_size());"),
        ("*x = at::cuda::warp_size();", "*x = @warp_size();"),
        ("*x = WARP_SHFL_XOR(*x, 1);", "*x = @warp_shfl_xor(*x, 1);"),
        ("*x = cub::LaneId() + CUB_PTX_WARP_THREADS;", "*x = @lane_id() + @warp_size();"),
        ("using R = cub::WarpReduce<float>;", "using R = cub::WarpReduce<float, 32>;"),
        ("using R = cub::WarpScan<Pair<int, float>>;", "using R = cub::WarpScan<Pair<int, float>, 32>;"),
        ("using R = Box<cub::WarpScan<int>>;", "using R = Box<cub::WarpScan<int, 32>>;"),
        ("using R = Box<cub::WarpScan<Box<int>>>;", "using R = Box<cub::WarpScan<Box<int>, 32>>;"),
        ("using R = cub::WarpLoad<int, 4>;", "using R = cub::WarpLoad<int, 4, cub::WARP_LOAD_DIRECT, 32>;"),
        ("using namespace cub; WarpExchange<int, 2> e;", "using namespace cub; WarpExchange<int, 2, 32> e;"),
        ("if (a) *x = 0; atomicAdd(x, 1);", "if (a) *x = 0; @keep_in_step(); atomicAdd(x, 1);"),
        (
            "volatile int* s = x; if (a) s[0] = 1; int b = s[0];",
            "volatile int* s = x; if (a) s[0] = 1; @keep_in_step(); int b = s[0];",
        ),
    ],
)
def test_rewritten(before, after):
    assert rewritten(in_kernel(before)) == in_kernel(after.replace("@", "any3d_port::"))


@pytest.mark.parametrize(
    "text",
    [
        in_kernel('puts("__syncwarp()"); // __ballot_sync(~0u, warpSize)'),
        in_kernel("*x = tile.__ballot(1) + options->warpSize + mine::__shfl(1, 2) + mine::warpSize;"),
        in_kernel("bool __all = *x; *x = __all;"),
        in_kernel("const int warpSize = 16; *x = warpSize;"),
        in_kernel("using R = cub::WarpReduce<float, 8>; using S = mine::WarpScan<int>; WarpReduce<int> own;"),
        in_kernel("if (a) atomicAdd(x, 1); if (b) atomicAdd(x + 1, 1); if (c) y[0] = 1; y[1] = y[0];"),
        in_kernel("if (a) { *x = 0; __syncthreads(); } atomicAdd(x, 1);"),
        "int f(int warpSize) { return warpSize; }\nstruct S { int warpSize; int g() { return warpSize; } };\n",
        "__device__ float3 __shfl_sync(unsigned mask, float3 v, int lane);\n",
        "#ifndef __syncwarp\n#define __syncwarp(...)\n#endif\n#if C10_WARP_SIZE == 64\n#endif\n",
        "#define WARP_SHFL(v, lane) other(v, lane)\n" + in_kernel("*x = WARP_SHFL(*x, 0);"),
        "#ifdef USE_ROCM\nint a = __shfl_down(v, 1, 32);\n#else\nint a = __shfl_down_sync(~0u, v, 1);\n#endif\n",
    ],
)
def test_left_alone(text):
    assert rewritten(text) == text


def test_a_local_name_hides_the_builtin_only_in_its_scope():
    text = "int f(int warpSize) { return warpSize; }\n__device__ int g() { return warpSize; }\n"
    assert rewritten(text) == text.replace("g() { return warpSize", "g() { return any3d_port::warp_size()")


def test_code_shared_with_its_authors_own_64_lanes_is_left_alone():
    files = {
        "width.h": "#ifdef USE_ROCM\n#define WARP 64\n#define ALL ~0ull\n#endif\n",
        "sum.cu": '#include "width.h"\n' + in_kernel("*x += __shfl_down_sync(ALL, *x, WARP / 2);\n__syncwarp(0xff);"),
        "other.cu": in_kernel("__syncwarp();"),
    }
    texts, remarks = ported(files)
    assert texts["sum.cu"] == files["sum.cu"] and texts["other.cu"] == INCLUDE + in_kernel("any3d_port::syncwarp();")
    assert [(remark.path, remark.line, remark.is_unsafe) for remark in remarks] == [
        ("sum.cu", 3, False),
        ("sum.cu", 4, True),
    ]
    assert all("width.h:2" in remark.reason for remark in remarks)


def test_a_mask_that_was_only_widened_is_ported():
    text = "#ifdef USE_ROCM\n#define ALL ~0ull\n#endif\n" + in_kernel("*x = __ballot_sync(ALL, *x);")
    assert "any3d_port::ballot_sync(ALL" in rewritten(text)


@pytest.mark.parametrize(
    ("body", "reason", "is_unsafe"),
    [
        ("auto g = cg::coalesced_threads(); *x = g.shfl(g.size(), 0);", "may have 64 threads", False),
        ("auto g = cg::coalesced_threads(); *x = __popc(g.ballot(*x));", "32-bit masks", True),
        ("*x = cub::WarpId();", "hipCUB's WarpId", True),
        ("*x = at::native::cuda_utils::WarpReduceSum(*x);", "PyTorch's WarpReduceSum", True),
        ("cudaDeviceProp device; *x = device.warpSize;", "the runtime gives 64", True),
        ("*x = at::cuda::getCurrentDeviceProperties()->warpSize;", "the runtime gives 64", True),
        ("cudaDeviceGetAttribute(x, cudaDevAttrWarpSize, 0);", "the runtime gives 64", True),
    ],
)
def test_reported(body, reason, is_unsafe):
    (remark,) = ported(in_kernel(body))[1]
    assert (remark.line, remark.is_unsafe) == (2, is_unsafe) and reason in remark.reason
