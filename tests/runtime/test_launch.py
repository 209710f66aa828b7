import multiprocessing
import re

import pytest
import torch

from any3d.errors import CompileError, LaunchError, ToolchainError
from any3d.runtime import empty, zeros
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import backends, serving

CPU = torch.device("cpu")
ECHO = """#pragma any3d generic
// KERNEL commented_out(Unknown x) {}
KERNEL echo(u8 a, double* __restrict__ out, int b, i64 c, float d, /* between */ unsigned int e, double f, bool g,
            const float4* optional) {
  if (thread_index() > 0) return;
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g, out[7] = !optional;
}
"""
COUNT = """#pragma any3d generic
KERNEL count(int* visits, i64 n) { if (thread_index() < n) atomicAdd(visits + thread_index(), STEP); }
"""


def echo_arguments(device):
    out = torch.zeros(8, dtype=torch.float64, device=device)
    return {
        "a": 255,
        "out": out,
        "b": -7,
        "c": -(2**40),
        "d": 0.5,
        "e": 2**32 - 1,
        "f": 0.1,
        "g": True,
        "optional": None,
    }


def test_arguments_arrive_as_their_declared_types(program, device):
    arguments = echo_arguments(device)
    program(ECHO).kernel("echo", device).launch(1, *arguments.values())
    assert arguments["out"].tolist() == [255, -7, -(2**40), 0.5, 2**32 - 1, 0.1, 1, 1]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"out": torch.zeros(8)}, TypeError, "'out' (double*) expects torch.float64, got torch.float32"),
        ({"out": torch.zeros(8).double().numpy()}, TypeError, "'out' (double*) expects a tensor or None, got ndarray"),
        ({"out": 12345}, TypeError, "'out' (double*) expects a tensor or None, got int"),
        ({"out": torch.zeros(16).double()[::2]}, ValueError, "'out' (double*) expects a contiguous tensor"),
        ({"out": torch.zeros(8).double().to("meta")}, ValueError, "expects a tensor on cpu, got one on meta"),
        ({"optional": torch.zeros(5)[1:]}, ValueError, "'optional' (float4*) expects storage aligned to 16 bytes"),
        ({"b": 1.5}, TypeError, "'b' (int) expects an integer, got float"),
        ({"b": 2**31}, OverflowError, "'b' (int) cannot hold 2147483648"),
        ({"e": -1}, OverflowError, "'e' (unsigned int) cannot hold -1"),
        ({"d": None}, TypeError, "'d' (float) expects a number, got NoneType"),
        ({"extra": 1}, TypeError, "takes 9 arguments (a, out, b, c, d, e, f, g, optional), got 10"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_runs(change, error, message, program):
    arguments = echo_arguments(CPU)
    with pytest.raises(error, match=f"kernel echo.*{re.escape(message)}"):
        program(ECHO).kernel("echo", CPU).launch(1, *(arguments | change).values())
    assert not arguments["out"].any()


def test_a_cpu_tensor_never_reaches_a_gpu_kernel(program, gpu):
    with pytest.raises(ValueError, match="expects a tensor on cuda:0, got one on cpu"):
        program(ECHO).kernel("echo", gpu).launch(1, *echo_arguments(CPU).values())


@pytest.mark.parametrize("threads", [0, 1, 255, 257, 100_003])
def test_every_thread_runs_once(threads, program, device):
    visits, counter = torch.zeros(threads + 1, dtype=torch.int32, device=device), program(COUNT)
    for step in (1, 10):
        counter.kernel("count", device, STEP=step).launch(threads, visits, threads)
    assert (visits[:-1] == 11).all() and visits[-1] == 0


def test_a_long_launch_is_folded_into_rows_up_to_the_limit(program, device, monkeypatch):
    monkeypatch.setattr(backends[device], "max_grid", lambda block: (1024 // block, 7))
    visits, kernel = torch.zeros(5000, dtype=torch.int32, device=device), program(COUNT).kernel("count", device, STEP=1)
    kernel.launch(5000, visits, 5000)
    assert (visits == 1).all()
    for threads in (-1, 7169):
        with pytest.raises(LaunchError, match=f"kernel count: a launch takes 0 to 7168 threads, got {threads}"):
            kernel.launch(threads, visits, 5000)


@pytest.mark.parametrize("size", [0, 1, 5, 1027])
def test_zeros_clears_every_element(size, device):
    assert zeros(size, device=device).tolist() == [0] * size


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_a_thread_pool_of_its_own(program):
    visits, kernel = torch.zeros(2_000_000, dtype=torch.int32), program(COUNT).kernel("count", CPU, STEP=1)
    kernel.launch(len(visits), visits.share_memory_(), len(visits))
    child = multiprocessing.get_context("fork").Process(target=kernel.launch, args=(len(visits), visits, len(visits)))
    child.start()
    child.join(60)
    child.kill()
    assert (visits == 2).all()


def test_a_compile_error_points_at_our_file_and_line(program, device, tmp_path):
    (tmp_path / "helper.h").write_text("// one\nDEVICE int helper() { return unknown_in_header; }\n")
    broken = program(
        '#pragma any3d generic\n#include "helper.h"\n\nKERNEL k(int* x) { *x = unknown_name; }\n', "broken.hip"
    )
    with pytest.raises(CompileError) as raised:
        broken.kernel("k", device, MODE=3)
    assert f"cannot compile {tmp_path / 'broken.hip'} MODE=3 for " in str(raised.value)
    assert re.search(r"broken\.hip[:(]4\b.*unknown_name", str(raised.value))
    assert re.search(r"helper\.h[:(]2\b.*unknown_in_header", str(raised.value))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("KERNEL k(Thing x) {}", CompileError, "kernel k: cannot bind 'Thing x'"),
        (
            "KERNEL k(f16 x) {}",
            CompileError,
            "float, double, or a pointer to one of them or to f16, bf16, void, float2",
        ),
        ('\n#include "gone.h"', CompileError, 'test.hip:2: cannot find the included file "gone.h"'),
        ("#pragma any3d block 48", CompileError, "a multiple of 64"),
        ("KERNEL other() {}", ValueError, "has no kernel 'k'; it has other"),
    ],
)
def test_a_source_that_cannot_be_used_says_why(text, error, message, program):
    with pytest.raises(error, match=re.escape(message)):
        program(text).kernel("k", CPU)


def test_a_missing_compiler_says_what_to_install(program, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with serving(CPU, CpuBackend()), pytest.raises(ToolchainError, match=r"needs GCC or Clang.*no-such-compiler"):
        program(COUNT).kernel("count", CPU, STEP=1)


def test_other_kinds_of_device_are_refused():
    with pytest.raises(ValueError, match=r"runs on 'cpu' and 'cuda'.*got a tensor on 'meta'"):
        empty(3, device=torch.device("meta"))
