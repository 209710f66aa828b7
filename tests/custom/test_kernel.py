import math
import re

import pytest
import torch

import any3d
from any3d.errors import CompileError, LaunchError

SCALE = """
KERNEL scale(const T* x, T* out, i64 count) {
  const i64 i = thread_index();
  if (i < count) out[i] = x[i] * FACTOR;
}"""
CONVERT = """
KERNEL convert(const IN* x, OUT* out, int count) {
  if (thread_index() < count) out[thread_index()] = (float)x[thread_index()];
}"""
ROW_SUMS = """
__global__ void __launch_bounds__(128)
row_sums(const float* __restrict__ x, float* sums, size_t columns) {
  __shared__ float partial[128 / 32];
  float sum = 0.f;
  for (size_t i = threadIdx.x; i < columns; i += blockDim.x) sum += x[blockIdx.x * columns + i];
  for (int step = warpSize / 2; step; step /= 2) sum += __shfl_down(sum, step);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int wave = 1; wave < blockDim.x / warpSize; wave++) sum += partial[wave];
    sums[blockIdx.x] = sum;
  }
}"""
LANES = """
KERNEL lanes(double* out) {
  const double own = threadIdx.x;
  out += 6 * threadIdx.x;
  out[0] = __shfl(own, 3, 8), out[1] = __shfl_up(own, 2, 8), out[2] = __shfl_down(own, 2, 8);
  out[3] = __shfl_xor(own, 5);
  out[4] = __popcll(__ballot(threadIdx.x % 2)) * 2 == warpSize, out[5] = __any(lane_index() == 1) + __all(own > 99);
}"""
MATH = "tanf asinf acosf atanf sinhf coshf tanhf erff expm1f log1pf log10f rsqrtf roundf abs exp log sin cos tanh floor"


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "int32", "int64"]
)
def test_a_type_follows_its_tensor(dtype, fast_device):
    x = torch.arange(40, device=fast_device).to(getattr(torch, dtype))
    any3d.Kernel(SCALE, FACTOR=3)(x, out := torch.empty_like(x), len(x))
    assert torch.equal(out, x * 3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_convert_as_in_pytorch(dtype, fast_device):
    every = torch.arange(-(2**15), 2**15).short().view(dtype).to(fast_device)
    convert, wide = any3d.Kernel(CONVERT), torch.empty_like(every, dtype=torch.float32)
    convert(every, wide, len(every))
    torch.testing.assert_close(wide, every.float(), rtol=0, atol=0, equal_nan=True)
    ties = (wide[1:] + wide[:-1]) / 2
    wide = torch.cat([wide, ties, ties * (1 + 2**-22), ties * (1 - 2**-22), wide.new_tensor([65519.9, 65520, 1e30])])
    convert(wide, narrow := torch.empty_like(wide, dtype=dtype), len(wide))
    torch.testing.assert_close(narrow, wide.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_16_bit_floats_on_every_platform(every_device):
    for dtype in (torch.float16, torch.bfloat16):
        x = torch.randn(70).to(every_device, dtype)
        any3d.Kernel(SCALE, FACTOR=1.7)(x, out := torch.empty_like(x), len(x))
        torch.testing.assert_close(out, x * 1.7)


def test_each_set_of_parameters_is_its_own_kernel(fast_device):
    scale, x = any3d.Kernel(SCALE, FACTOR=2), torch.ones(1, device=fast_device)
    for parameters, factor in ({}, 2), ({"FACTOR": -0.5}, -0.5), ({"FACTOR": "(1 + 3)"}, 4), ({}, 2):
        scale(x, out := torch.empty_like(x), 1, **parameters)
        assert out.item() == factor


def test_plain_hip_with_barriers_and_shuffles_is_right_by_default(every_device):
    x, sums = torch.randn(3, 300).to(every_device), torch.empty(3, device=every_device)
    any3d.Kernel(ROW_SUMS, block=128)(x, sums, 300, threads=3 * 128)
    torch.testing.assert_close(sums, x.sum(1))


def test_hips_lane_functions(every_device):
    any3d.Kernel(LANES, block=64)(out := torch.empty(64, 6, dtype=torch.float64, device=every_device), threads=64)
    assert out.tolist() == [[i // 8 * 8 + 3, i - 2 * (i % 8 >= 2), i + 2 * (i % 8 < 6), i ^ 5, 1, 1] for i in range(64)]


def test_a_kernel_that_indexes_by_block_gets_real_blocks(fast_device):
    out = torch.empty(2, 64, dtype=torch.int32, device=fast_device)
    any3d.Kernel("KERNEL k(int* out) { out[64 * blockIdx.x + threadIdx.x] = threadIdx.x; }", block=64)(out)
    assert out.tolist() == [list(range(64))] * 2


def test_the_usual_functions_are_there(fast_device):
    body = "".join(f"out[{i}] = {name}(x);" for i, name in enumerate(MATH.split()))
    any3d.Kernel(f"KERNEL k(float* out, float x) {{ {body} }}")(
        out := torch.empty(len(MATH.split()), device=fast_device), 0.7, threads=1
    )
    names = [name if hasattr(torch, name) else name[:-1] for name in MATH.split()]
    torch.testing.assert_close(out.cpu(), torch.stack([getattr(torch, name)(torch.tensor(0.7)) for name in names]))


def test_many_arguments_null_pointers_and_any_dtype(fast_device):
    declared = ", ".join(f"const float* x{i}, int s{i}" for i in range(60))
    total = " + ".join(f"(x{i} ? *x{i} * s{i} : 0)" for i in range(60))
    source = f"KERNEL k({declared}, const void* raw, float2* out) {{ *out = make_float2({total}, *(const u8*)raw); }}"
    one, out = torch.ones(1, device=fast_device), torch.empty(1, dtype=torch.complex64, device=fast_device)
    any3d.Kernel(source)(
        *[value for i in range(60) for value in (one if i else None, i)], one.to(torch.float8_e4m3fn), out
    )
    assert out.item() == complex(sum(range(60)), 0x38)


def test_a_file_with_an_include_and_several_kernels(tmp_path):
    (tmp_path / "seven.h").write_text("constexpr int SEVEN = 7;")
    source = '#include "seven.h"\r\nKERNEL a(T* x) { *x = 1; }\r\nKERNEL b(int* x) { *x = SEVEN; }  // é\r\n'
    (tmp_path / "two.hip").write_bytes(source.encode("utf-16"))
    any3d.Kernel(tmp_path / "two.hip", "b")(out := torch.zeros(1, dtype=torch.int32))
    assert out.item() == 7
    with pytest.raises(ValueError, match="it has a, b"):
        any3d.Kernel(str(tmp_path / "two.hip"))


def test_a_compile_error_names_the_users_line(fast_device):
    with pytest.raises(CompileError) as raised:
        any3d.Kernel('extern "C"\n__global__ void k(float* x) {\n  *x = N * unknown;\n}', N=2)(
            torch.ones(1, device=fast_device)
        )
    assert re.search(r"<source>[:(]3\b.*unknown", str(raised.value))
    with pytest.raises(CompileError, match="use __shfl_down, which takes no mask"):
        any3d.Kernel("KERNEL k(float* x) { *x = __shfl_down_sync(0xffffffff, *x, 1); }")


def test_a_return_before_a_barrier_is_an_error_on_the_cpu():
    with pytest.raises(LaunchError, match="<source>:2"):
        any3d.Kernel("KERNEL k(float* x) { if (thread_index() > 3) return;\n __syncthreads(); }")(torch.ones(4))


X = torch.ones(4)


@pytest.mark.parametrize(
    ("arguments", "parameters", "error", "message"),
    [
        ((X,), {}, TypeError, r"takes 3 arguments \(x, out, count\), got 1"),
        ((X, X, 4, 4), {}, TypeError, "takes 3 arguments"),
        (([1.0], X, 4), {}, TypeError, "'x' .* expects a tensor or None, got list"),
        ((X.numpy(), X, 4), {}, TypeError, "'x' .* expects a tensor or None, got ndarray"),
        ((X, X.double(), 4), {}, TypeError, "'out' .* expects torch.float32, got torch.float64"),
        ((X, X.to("meta"), 4), {}, ValueError, "'out' .* expects a tensor on cpu"),
        ((X[::2], X, 2), {}, ValueError, "'x' .* expects a contiguous tensor"),
        ((X, X, 1.5), {}, TypeError, "'count' .* expects an integer"),
        ((X, None, 4), {}, TypeError, "needs threads="),
        ((X, X, 4), {"threads": -1}, LaunchError, "a launch takes 0 to"),
        ((X, X, 4), {"threads": 2.5}, TypeError, "threads must be an integer"),
        ((X, X, 4), {"FACTOR": math.inf}, TypeError, "FACTOR must be a finite number"),
        ((X, X, 4), {"BLOCK": 64}, ValueError, "pass block="),
        ((X.cfloat(), X, 4), {}, TypeError, "T cannot stand for torch.complex64"),
    ],
)
def test_a_wrong_call_is_named_before_anything_runs(arguments, parameters, error, message):
    with pytest.raises(error, match=message):
        any3d.Kernel(SCALE, FACTOR=3)(*arguments, **parameters)
    assert X.tolist() == [1] * 4


def test_a_kernel_declared_twice_with_different_types_is_refused_and_never_bound_wrongly():
    text = "#if WIDE\nKERNEL k(double* x, double s) { *x = s; }\n#else\nKERNEL k(double* x, %s s) { *x = s; }\n#endif"
    x = torch.zeros(1, dtype=torch.float64)
    with pytest.raises(CompileError, match="two different lists of parameters"):
        any3d.Kernel(text % "float")(x, 0.1, WIDE=1)
    any3d.Kernel(text % "double")(x, 0.1, WIDE=1)
    assert x.item() == 0.1
