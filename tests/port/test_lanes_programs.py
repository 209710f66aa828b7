"""Small CUDA programs for 32 lanes, ported, against results worked out here warp by warp."""

import functools
import subprocess

import numpy as np
import pytest
import torch

from amd.toolchains import library_of, run_python
from conftest import EMULATED
from port.lane_runners import run_emulated, run_on_nvidia, with_hipcc, with_hiprtc, with_nvcc
from port.porting import write_ported

THREADS, ROWS, UNTOUCHED = 96, 24, 0xABABABAB  # the second wave of 64 lanes is half empty
BLOCKS = [(96, 1), (8, 12)]
LANES = np.arange(32)

PRELUDE = """
#define FULL 0xffffffffu
#define KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out)
#define START const unsigned t = threadIdx.y * blockDim.x + threadIdx.x, lane = t % 32, v = in[t]; out += t
#define PUT(value) (*out = (value), out += 96)
"""
INTRINSICS = """
KERNEL(votes_after_a_return) {
  START;
  if (v % 5 == 0) return;
  PUT(__ballot_sync(FULL, v & 8));
  PUT(__any_sync(FULL, t == 33));
  PUT(__all_sync(FULL, t != 33));
  PUT(__uni_sync(FULL, t < 48));
  PUT(__match_any_sync(FULL, v % 7));
  PUT(__match_any_sync(FULL, (unsigned long long)(v % 3) << 32 | v % 2));
  PUT(__match_any_sync(FULL, __uint_as_float(v % 3 == 0 ? 0x7fc00000u : v << 31)));
}
KERNEL(shuffles) {
  START;
  PUT(__shfl_sync(FULL, v, 37));
  PUT(__shfl_sync(FULL, v, v, 8));
  PUT(__shfl_up_sync(FULL, v, 3));
  PUT(__shfl_up_sync(FULL, v, 3, 8));
  PUT(__shfl_down_sync(FULL, v, 5));
  PUT(__shfl_down_sync(FULL, v, 5, 16));
  PUT(__shfl_xor_sync(FULL, v, 17));
  PUT(__shfl_xor_sync(FULL, v, 9, 8));
  const unsigned long long wide = __shfl_down_sync(FULL, (unsigned long long)v << 32 | t, 1, warpSize);
  PUT(wide >> 32), PUT(wide);
  PUT(__shfl_xor_sync(FULL, (double)v, 1));
  PUT(__shfl_xor_sync(FULL, (float)(v % 1000), 2));
  PUT(__shfl_xor_sync(FULL, (short)v, 4));
  PUT(sizeof(__shfl_sync(FULL, (short)v, 0)));
}
KERNEL(reductions) {
  START;
  PUT(__reduce_add_sync(FULL, v)), PUT(__reduce_min_sync(FULL, v)), PUT(__reduce_max_sync(FULL, v));
  PUT(__reduce_add_sync(FULL, (int)v)), PUT(__reduce_min_sync(FULL, (int)v)), PUT(__reduce_max_sync(FULL, (int)v));
  PUT(__reduce_and_sync(FULL, v | 0xffff0000u >> t / 32)), PUT(__reduce_or_sync(FULL, 1u << v % 32));
  PUT(__reduce_xor_sync(FULL, v));
  int is_same;
  PUT(__match_all_sync(FULL, t / 48, &is_same)), PUT(is_same);
}
KERNEL(partial_masks) {
  START;
  const unsigned peers = __match_any_sync(FULL, v % 3);
  PUT(__reduce_add_sync(peers, v));
  PUT(__ballot_sync(peers, v & 4));
  const unsigned odd = __ballot_sync(FULL, v & 1);
  if (v & 1) {
    PUT(__shfl_sync(odd, v, __ffs(odd) - 1));
    PUT(__all_sync(odd, v & 1));
  } else {
    PUT(__reduce_max_sync(~odd, v));
    PUT(__any_sync(~odd, v & 1));
  }
}
KERNEL(warps_that_part) {
  START;
  unsigned sum = v;
  if (t / warpSize == 1) {
    for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor_sync(FULL, sum, step);
  } else {
    sum = __ballot_sync(FULL, v & 2);
  }
  PUT(sum);
  unsigned rounds = 0;
  for (unsigned left = v >> (20 + 4 * (t / 32)); __any_sync(FULL, left); left /= 2) rounds++;
  PUT(rounds);
}
KERNEL(scan_in_shared_memory) {
  START;
  __shared__ unsigned sums[96];
  sums[t] = v;
  for (unsigned step = 1; step < warpSize; step *= 2) {
    __syncwarp();
    const unsigned before = lane >= step ? sums[t - step] : 0;
    __syncwarp(FULL);
    sums[t] += before;
  }
  __syncthreads();
  PUT(sums[t]), PUT(sums[(t + warpSize) % 96]);
}
"""
# NVIDIA's compiler no longer has the first, needs PyTorch's headers for the second, and promises nothing for the third.
ONLY_ONCE_PORTED = """
KERNEL(without_masks) {
  START;
  PUT(__lane_id());
  if (v & 1) PUT(__activemask()), PUT(__ballot(v & 2)), PUT(__any(t == 33)), PUT(__all(t != 33));
}
KERNEL(as_in_pytorch) {
  START;
  PUT(WARP_BALLOT(v & 1)), PUT(WARP_SHFL(v, C10_WARP_SIZE - 1)), PUT(WARP_SHFL_DOWN(v, 5, 16, FULL));
  PUT(WARP_SHFL_UP(v, 3)), PUT(WARP_SHFL_XOR((unsigned char)v, 1)), PUT(__shfl_down(v, 5));
}
#define GATHER(value) do { if (is_first) *slot = 0; atomicAdd(slot, value); if (is_first) PUT(*slot); } while (0)
KERNEL(sums_with_no_barrier) {
  START;
  __shared__ unsigned slots[96];
  const unsigned first = __ffs(__match_any_sync(FULL, v % 3)) - 1;
  const bool is_first = lane == first;
  unsigned* slot = slots + t - lane + first;
  GATHER(v);
  GATHER(t);
}
"""
LIBRARIES = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <hip/hip_cooperative_groups.h>
#include <hipcub/hipcub.hpp>
namespace cub = hipcub;
#else
#include <cuda_fp16.h>
#include <cooperative_groups.h>
#include <cub/cub.cuh>
#endif
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
KERNEL(with_cub) {
  START;
  __shared__ cub::WarpReduce<unsigned>::TempStorage for_sums[3];
  __shared__ cub::WarpScan<unsigned>::TempStorage for_scans[3];
  PUT(__shfl_sync(FULL, cub::WarpReduce<unsigned>(for_sums[t / 32]).Sum(v), 0));
  unsigned sum;
  cub::WarpScan<unsigned>(for_scans[t / 32]).InclusiveSum(v, sum);
  PUT(sum);
}
KERNEL(halves) {
  START;
  PUT(__half_as_ushort(__shfl_down_sync(FULL, __ushort_as_half(v % 0x7000), 5)));
  const __half2 pair = __halves2half2(__ushort_as_half(t), __ushort_as_half(v % 0x7000));
  const __half2 other = __shfl_sync(FULL, pair, 37);
  PUT(__half_as_ushort(__low2half(other))), PUT(__half_as_ushort(__high2half(other)));
}
KERNEL(tiles) {
  START;
  const auto tile = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
  PUT(tile.ballot(v & 1)), PUT(tile.match_any(v % 3)), PUT(tile.shfl_down(v, 5)), PUT(tile.any(t == 33));
}
KERNEL(stand_ins) {
  START;
  if (v == 0) __trap();
  __nanosleep(1);
  PUT(__ldcg(in + t)), PUT(__ldcv((const unsigned char*)in + 4 * t)), PUT(__ldcg((const uint4*)in + t / 4).w);
  PUT(__ldcs(in + t) + __ldca(in + t) + __ldlu(in + t));
  __stcs(out, v);
  atomicAdd_block(out, t), atomicMax_block(out, 1u << 31);
}
KERNEL(group_functions) {
  START;
  namespace cg = cooperative_groups;
  const auto tile = cg::tiled_partition<32>(cg::this_thread_block());
  PUT(__float_as_uint(cg::reduce(tile, (float)v, cg::plus<float>())));
  PUT(__float_as_uint(cg::inclusive_scan(tile, (float)v)));
  PUT(cg::reduce(tile, v, cg::less<unsigned>())), PUT(cg::exclusive_scan(tile, v));
  PUT(cg::reduce(cg::tiled_partition<8>(tile), (double)v, cg::greater<double>()));
  PUT(cg::reduce(cg::binary_partition(tile, v & 1), v, cg::bit_xor<unsigned>()));
}
"""


def bits(flags):
    """The mask of each row of flags."""
    return (np.asarray(flags).astype(bool).astype(np.int64) << LANES).sum(-1)


def same(keys):
    return keys[:, None] == keys


def up(x, delta, width=32):
    return x[np.where(LANES % width >= delta, LANES - delta, LANES)]


def down(x, delta, width=32):
    return x[np.where(LANES % width + delta < width, LANES + delta, LANES)]


def votes_after_a_return(t, v):
    live = v % 5 != 0
    keys = v % 7, v % 3 * 2 + v % 2, np.where(v % 3 == 0, 2, v % 2)
    votes = bits(live & (v & 8 > 0)), 33 in t[live], 33 not in t[live], len(set(t[live] < 48)) == 1
    return [np.where(live, row, UNTOUCHED) for row in (*votes, *(bits(same(key) & live) for key in keys))]


def shuffles(t, v):
    within_eight = np.where(LANES & 8, LANES ^ 9, LANES)  # only an earlier group of eight is in range
    rows = [v[5], v[LANES // 8 * 8 + v % 8], up(v, 3), up(v, 3, 8), down(v, 5), down(v, 5, 16), v[LANES ^ 17]]
    rows += v[within_eight], down(v, 1), down(t, 1), v[LANES ^ 1], v[LANES ^ 2] % 1000
    return [*rows, v[LANES ^ 4].astype(np.int16), 4]


def reductions(t, v):
    signed, is_same = v.astype(np.int32), len(set(t // 48)) == 1
    rows = [v.sum(), v.min(), v.max(), v.sum(), signed.min(), signed.max()]
    rows += np.bitwise_and.reduce(v | 0xFFFF0000 >> t // 32), np.bitwise_or.reduce(1 << v % 32)
    return [*rows, np.bitwise_xor.reduce(v), -is_same, is_same]


def partial_masks(t, v):
    odd = v % 2 == 1
    return same(v % 3) @ v, bits(same(v % 3) & (v & 4 > 0)), np.where(odd, v[odd][0], v[~odd].max()), odd


def warps_that_part(t, v):
    return v.sum() if t[0] == 32 else bits(v & 2), int(v.max() >> 20 + t[0] // 8).bit_length()


def scan_in_shared_memory(t, v):
    return v.cumsum(), VALUES[(t + 32) % THREADS].cumsum()


def without_masks(t, v):
    odd = v % 2 == 1
    rows = bits(odd), bits(v & 3 == 3), 33 in t[odd], 33 not in t[odd]
    return [LANES, *(np.where(odd, row, UNTOUCHED) for row in rows)]


def as_in_pytorch(t, v):
    return bits(v & 1), v[31], down(v, 5, 16), up(v, 3), v[LANES ^ 1] % 256, down(v, 5)


def sums_with_no_barrier(t, v):
    return [np.where(same(v % 3).argmax(1) == LANES, same(v % 3) @ x, UNTOUCHED) for x in (v, t)]


def with_cub(t, v):
    return v.sum(), v.cumsum()


def halves(t, v):
    return down(v, 5) % 0x7000, t[5], v[5] % 0x7000


def tiles(t, v):
    return bits(v & 1), bits(same(v % 3)), down(v, 5), 33 in t


def stand_ins(t, v):
    return v, v % 256, v[LANES | 3], 3 * v, np.maximum((v + t) % 2**32, 2**31)


def group_functions(t, v):
    total = running = v.astype(np.float32)
    for step in 1, 2, 4, 8, 16:
        total, running = total + total[LANES ^ 16 // step], running + up(running, step) * (step <= LANES)
    floats = total.view(np.uint32), running.view(np.uint32)
    alike = np.bitwise_xor.reduce(same(v % 2) * v, 1)
    return *floats, v.min(), v.cumsum() - v, (same(LANES // 8) * v).max(1), alike


VALUES = np.random.default_rng(0).integers(0, 1 << 32, THREADS)
VALUES[33] = 0x12345679  # odd and no multiple of five, so that the one thread that the votes ask about takes part
PROGRAMS = {
    INTRINSICS: [votes_after_a_return, shuffles, reductions, partial_masks, warps_that_part, scan_in_shared_memory],
    ONLY_ONCE_PORTED: [without_masks, as_in_pytorch, sums_with_no_barrier],
    LIBRARIES: [with_cub, halves, tiles, stand_ins, group_functions],
}


def expected(kernel, threads=THREADS):
    out = np.full((ROWS, THREADS), UNTOUCHED, np.int64)
    for t in np.arange(threads).reshape(-1, 32):
        for row, values in enumerate(kernel(t, VALUES[t])):
            out[row, t] = values
    return out.astype(np.uint32)


@pytest.fixture(scope="module")
def ported_file(tmp_path_factory):
    @functools.cache
    def path_of(program):
        return write_ported(tmp_path_factory.mktemp("lanes"), PRELUDE + program) / "kernel.cu"

    return path_of


def result(run, kernel, block):
    return run(kernel.__name__, block, VALUES.astype(np.uint32), np.full((ROWS, THREADS), UNTOUCHED, np.uint32))


def emulate(arch, binary, kernel, block):
    return result(functools.partial(run_emulated, arch, binary), kernel, block)


def assert_right(run, kernels):
    for kernel in kernels:
        for block in BLOCKS:
            np.testing.assert_array_equal(result(run, kernel, block), expected(kernel), f"{kernel.__name__} in {block}")


@pytest.mark.parametrize("program", PROGRAMS, ids=["intrinsics", "older forms", "libraries"])
@pytest.mark.parametrize("arch", EMULATED)
def test_ported_programs_are_right_on_amd(arch, program, ported_file):
    binary = (with_hipcc if program == LIBRARIES else with_hiprtc)(ported_file(program), arch)
    assert_right(functools.partial(run_emulated, arch, binary), PROGRAMS[program])


@pytest.mark.parametrize("arch", EMULATED)
def test_only_widening_the_masks_is_wrong_on_64_lanes(arch, tmp_path):
    text = PRELUDE.replace("0xffffffffu", "~0ull") + "KERNEL(naive) { START; PUT(__ballot_sync(FULL, v & 1)); }"

    def naive(t, v):
        return [bits(v & 1)]

    out = emulate(arch, with_hiprtc(tmp_path / "kernel.cu", arch, text), naive, (64, 1))
    assert np.array_equal(out, expected(naive, 64)) == (arch != "gfx942")


@pytest.mark.parametrize("arch", EMULATED)
def test_cubs_own_width_is_wrong_on_64_lanes(arch, ported_file):
    path = ported_file(LIBRARIES).with_name("default_width.cu")
    path.write_text(ported_file(LIBRARIES).read_text().replace("<unsigned, 32>", "<unsigned>"))
    out = emulate(arch, with_hipcc(path, arch), with_cub, (64, 1))
    assert np.array_equal(out, expected(with_cub, 64)) == (arch != "gfx942")


@pytest.mark.parametrize("arch", EMULATED)
def test_sums_with_no_barrier_are_wrong_unless_the_lanes_are_kept_in_step(arch, ported_file):
    path = ported_file(ONLY_ONCE_PORTED)
    binary = with_hiprtc(path, arch, path.read_text().replace("any3d_port::keep_in_step();", ""))
    assert not np.array_equal(emulate(arch, binary, sums_with_no_barrier, BLOCKS[0]), expected(sums_with_no_barrier))


@pytest.mark.parametrize("arch", EMULATED)
def test_atomic_sums_of_halves(arch, ported_file):
    def add_halves(t, v):
        return np.float16([12, 24]).view(np.uint32)[0] * (t < 8), np.float16([6, 6]).view(np.uint32)[0] * (t < 8)

    program = """KERNEL(add_halves) {
      START; PUT(0), PUT(0), out -= 192 + t;
      __syncthreads();
      atomicAdd((__half2*)out + t % 8, __floats2half2_rn(1, 2));
      atomicAdd((__half*)(out + 96) + t % 16, __float2half(1));
    }"""
    out = emulate(arch, with_hipcc(ported_file(program), arch), add_halves, BLOCKS[0])
    np.testing.assert_array_equal(out, expected(add_halves))


@pytest.mark.parametrize("program", PROGRAMS, ids=["intrinsics", "older forms", "libraries"])
def test_original_and_ported_programs_are_right_on_nvidia(gpu, program, ported_file):
    if (capability := torch.cuda.get_device_capability(gpu)) < (8, 0):
        pytest.skip("__reduce_add_sync needs sm_80")
    original = ported_file(program).with_name("original.cu")
    original.write_text(PRELUDE + program)
    kernels = [kernel for kernel in PROGRAMS[program] if kernel is not sums_with_no_barrier]
    for path in [ported_file(program)] + [original] * (program != ONLY_ONCE_PORTED):
        assert_right(functools.partial(run_on_nvidia, with_nvcc(path, "sm_{}{}".format(*capability))), kernels)


def test_ported_programs_compile_with_hiprtc_and_nvrtc(ported_file):
    script = """
import pathlib, sys
from any3d.runtime.rtc import CudaTarget, HipTarget
path = pathlib.Path(sys.argv[1])
for target in HipTarget("gfx942"), HipTarget("gfx1201"), CudaTarget(90):
    target.options.append(f"-I{path.parent}")
    print(target.compile(path.read_text())[:4])"""
    run = run_python("rocm7+nvrtc", "-c", script, ported_file(INTRINSICS + ONLY_ONCE_PORTED))
    assert run.stdout.split() == [repr(b"\x7fELF")] * 3, run.stderr


@pytest.mark.hipcc
def test_ported_library_code_compiles_as_pytorch_builds_it(ported_file):
    options = "-std=c++17", "-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1", "-fsyntax-only"
    command = library_of("hipcc"), "--offload-arch=gfx942", *options, ported_file(LIBRARIES + ONLY_ONCE_PORTED)
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_a_host_compiler_reads_ported_device_code(ported_file):
    path = ported_file(INTRINSICS + ONLY_ONCE_PORTED)
    path.with_name("host.cpp").write_text("""
#define __global__
#define __shared__ static
struct { unsigned x, y; } threadIdx, blockDim;
unsigned __ffs(unsigned), atomicAdd(unsigned*, unsigned);
float __uint_as_float(unsigned);
void __syncthreads();
#include "kernel.cu"
""")
    command = "g++", "-std=c++14", "-Wall", "-Wextra", "-Wno-unused", "-Werror", "-fsyntax-only"
    run = subprocess.run([*command, path.with_name("host.cpp")], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
