import itertools
import math

import pytest
import torch

import any3d
from any3d.errors import LaunchError
from any3d.runtime.cxx import CpuTarget

PLACES = """
__global__ void places(int* out) {
  const int own[] = {(int)blockIdx.z, (int)blockIdx.y, (int)blockIdx.x, (int)threadIdx.z, (int)threadIdx.y,
                     (int)threadIdx.x, (int)(gridDim.x * gridDim.y * gridDim.z * blockDim.x * blockDim.y * blockDim.z),
                     (int)thread_count()};
  for (int i = 0; i < 8; i++) out[8 * thread_index() + i] = own[i];
}"""
REVERSE = """
%s
template <class V> DEVICE V* storage() { %s; return (V*)tile; }
KERNEL reverse(const T* x, T* out) {
  __shared__ int fixed[3];
  const int own = threadIdx.y * blockDim.x + threadIdx.x, count = blockDim.x * blockDim.y;
  if (own < 3) fixed[own] = own;
  storage<T>()[own] = x[blockIdx.x * count + own];
  __syncthreads();
  out[blockIdx.x * count + own] = storage<T>()[count - 1 - own] + fixed[2];
}"""
LOCAL, OUTER = (
    ("", "extern __shared__ __align__(sizeof(double)) unsigned char tile[]"),
    ("extern __shared__ T tile[];", ""),
)
SEVERAL = """
#define ROW (blockIdx.y)
DEVICE int depth() { return threadIdx . z; }
DEVICE int deeper() { return depth(); }
KERNEL flat(int* out) { out[0] = 1 + blockIdx.y * gridDim.x; /* threadIdx.y */ }
KERNEL rows(int* out) { out[0] = ROW; }
KERNEL layers(int* out) { out[0] = deeper(); }
KERNEL shares(int* out) { extern __shared__ int all[]; out[0] = all[0]; }
"""


@pytest.mark.parametrize(("grid", "block"), [((2, 3, 2), (5, 3, 2)), ((1, 2, 1), (16, 8, 1)), ((3, 1, 1), (1, 1, 1))])
def test_every_thread_knows_its_place(grid, block, every_device):
    total = math.prod(grid + block)
    out = torch.zeros(total, 8, dtype=torch.int32, device=every_device)
    any3d.Kernel(PLACES)(out, grid=grid, block=block)
    assert out.tolist() == [[*at, total, total] for at in itertools.product(*map(range, grid[::-1] + block[::-1]))]


@pytest.mark.parametrize("declarations", [LOCAL, OUTER], ids=["local", "outer"])
def test_dynamic_shared_memory_lies_beside_the_static(declarations, every_device):
    x = torch.randn(3, 70).to(every_device)
    any3d.Kernel(REVERSE % declarations, block=(10, 7))(x, out := torch.empty_like(x), grid=3, shared_bytes=280)
    assert torch.equal(out, x.flip(1) + 2)


def test_waves_run_along_x_first_and_the_last_may_be_short(every_device):
    source = "KERNEL k(int* out) { out[thread_index()] = __popcll(__ballot(threadIdx.x == 9)) + 100 * WAVE; }"
    any3d.Kernel(source)(out := torch.empty(70, dtype=torch.int32, device=every_device), grid=1, block=(10, 7))
    wave = int(out[0]) // 100
    assert (out % 100).tolist() == [sum(j // wave == i // wave for j in range(9, 70, 10)) for i in range(70)]


def test_the_most_shared_memory_that_every_card_has(fast_device):
    source = "KERNEL k(int* out) { extern __shared__ int big[]; big[16383] = 7; __syncthreads(); *out = big[16383]; }"
    any3d.Kernel(source)(out := torch.zeros(1, dtype=torch.int32, device=fast_device), shared_bytes=2**16)
    assert out.item() == 7


def test_too_little_shared_memory_is_an_error_on_the_cpu():
    with pytest.raises(LaunchError, match=r"wrote byte 276 .* shared_bytes is 276"):
        any3d.Kernel(REVERSE % LOCAL)(torch.zeros(70), torch.zeros(70), grid=1, block=(10, 7), shared_bytes=276)


def test_a_grid_reaches_an_op_and_a_graph(fast_device):
    op = any3d.register_op(
        "reverse_rows",
        REVERSE % LOCAL,
        lambda x: x,
        launch=lambda x: {"grid": x[0], "block": (x[1], 1), "shared_bytes": 4 * x[1]},
    )
    graph, x = any3d.Graph(), torch.randn(3, 20, device=fast_device)
    graph.set_outputs(graph.custom_op("reverse_rows", graph.input("x", x.shape)))
    compiled = torch.compile(lambda x: op(x), fullgraph=True, backend="aot_eager", dynamic=True)
    for found in op(x), compiled(x), *any3d.Session(fast_device).compile(graph).run(x=x):
        assert torch.equal(found, x.flip(1) + 2)


def test_a_grid_keeps_sums_repeatable(fast_device):
    kernel = any3d.Kernel("KERNEL k(FloatSum* sum) { atomicAdd(sum, (float)blockIdx.y); }")
    torch.use_deterministic_algorithms(True)
    try:
        kernel(total := torch.zeros(1, device=fast_device), grid=(2, 3), block=5)
    finally:
        torch.use_deterministic_algorithms(False)
    assert total.item() == 30


@pytest.mark.parametrize(
    ("name", "keywords", "error", "message"),
    [
        ("rows", {}, ValueError, "reads blockIdx.y, an axis that this launch lacks; pass grid= with 2"),
        ("rows", {"grid": 4, "block": (4, 4)}, ValueError, "reads blockIdx.y"),
        ("layers", {"grid": (1, 1, 1), "block": (4, 4)}, ValueError, "reads threadIdx.z.*pass block= with 3"),
        ("shares", {}, ValueError, "pass its size as shared_bytes="),
        ("flat", {"block": (4, 4)}, ValueError, "needs grid="),
        ("flat", {"grid": 1, "threads": 1}, TypeError, "threads= or grid="),
        ("flat", {"grid": (1, 1, 1, 1)}, ValueError, "one to three sizes"),
        ("flat", {"grid": (2.5, 1)}, TypeError, "grid must be an integer"),
        ("flat", {"grid": (1, 65536)}, LaunchError, "a grid has 0 to"),
        ("flat", {"grid": -1}, LaunchError, "a grid has 0 to"),
        ("flat", {"block": (33, 32)}, ValueError, "1 to 1024 threads"),
        ("flat", {"shared_bytes": 65537}, ValueError, "shared_bytes must be 0 to 65536"),
    ],
)
def test_a_launch_that_does_not_suit_its_kernel_is_refused(name, keywords, error, message):
    with pytest.raises(error, match=message):
        any3d.Kernel(SEVERAL, name)(out := torch.zeros(1, dtype=torch.int32), **keywords)
    assert not out.item()


def test_what_another_kernel_of_the_file_reads_does_not_count():
    flat, out = any3d.Kernel(SEVERAL, "flat"), torch.zeros(1, dtype=torch.int32)
    flat(out, grid=(0, 5))
    assert out.item() == 0
    flat(out)
    assert out.item() == 1


def test_a_source_may_have_a_parameter_called_grid_or_an_argument(fast_device):
    out = torch.zeros(1, dtype=torch.int32, device=fast_device)
    any3d.Kernel("KERNEL k(int* out) { *out = grid * gridDim.x; }")(out, grid=7)
    assert out.item() == 7
    any3d.Kernel("KERNEL k(int* grid) { atomicAdd(grid, 1); }")(out, grid=2, block=3)
    assert out.item() == 13


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("const int i = 2 * blockIdx.x * blockDim.x + threadIdx.x; out[i] = out[i + 256] = 1;", [1] * 1024),
        ("out[blockIdx.x * blockDim.x + threadIdx.x / 2] = 1;", ([1] * 128 + [0] * 128) * 2),
        ("atomicAdd(out, 1), out[1] = thread_count();", [512, 512]),
    ],
)
def test_a_plain_loop_gives_what_blocks_give(body, wanted, device):
    out = torch.zeros(2048, dtype=torch.int32, device=device)
    any3d.Kernel(f"KERNEL k(int* out) {{ {body} }}")(out, threads=300)
    assert out.tolist() == wanted + [0] * (2048 - len(wanted))


@pytest.mark.parametrize(
    ("step", "wave"), [("out[threadIdx.x] = blockIdx.x", 1), ("__syncthreads()", 32), ("*out = warpSize", 32)]
)
def test_only_threads_that_work_together_need_waves_on_the_cpu(step, wave):
    kernel = any3d.Kernel("KERNEL k(int* out) { STEP; }")._source.specialised({"STEP": step})
    assert CpuTarget.suiting(kernel).wave == wave


INTRINSICS = {
    "__expf(x)": math.exp(2.5),
    "__exp10f(x)": 10**2.5,
    "__logf(x) + __log2f(x) + __log10f(x)": math.log(2.5) + math.log2(2.5) + math.log10(2.5),
    "__powf(x, 3.f)": 2.5**3,
    "__sinf(x) + 2 * __cosf(x) + __tanf(x)": math.sin(2.5) + 2 * math.cos(2.5) + math.tan(2.5),
    "(__sincosf(x, &sine, &cosine), sine - cosine)": math.sin(2.5) - math.cos(2.5),
    "__saturatef(x) + __saturatef(-x) + __saturatef(x / 10)": 1.25,
    "__fdividef(1.f, x) + __frcp_rn(x) + __fdiv_rn(1.f, x)": 1.2,
    "__fsqrt_rn(x) * __frsqrt_rn(x)": 1,
    "__fmaf_rn(x, __fmul_rn(x, 2.f), __fsub_rn(__fadd_rn(x, 1.f), 2.f))": 14,
    "__float2int_rn(x) * 1000 + __float2int_ru(x) * 100 + __float2int_rz(-x) * 10 + __float2int_rd(-x)": 2277,
    "__float2uint_rn(x + 1) + __int2float_rn(-1)": 3,
    "__mul24(0x1000003, -2) + (int)__umulhi(1u << 31, 8u) + (int)__brev(1u << 30) + __clzll(1)": 63,
    "__ldg(given)": 2.5,
}


def test_the_fast_math_intrinsics(every_device):
    body = "".join(f"out[{i}] = {text};" for i, text in enumerate(INTRINSICS))
    source = f"KERNEL k(const float* given, float* out) {{ float x = *given, sine, cosine; {body} }}"
    out = torch.empty(len(INTRINSICS), device=every_device)
    any3d.Kernel(source)(torch.tensor([2.5], device=every_device), out, grid=1, block=1)
    torch.testing.assert_close(out.cpu(), torch.tensor(list(INTRINSICS.values())), rtol=1e-5, atol=1e-5)
