"""Faults of the kind that break ports to AMD, planted in the package's own kernels, must fail its self-checks."""

import pytest
import torch

from any3d.checking import all_checks
from any3d.errors import LaunchError
from any3d.runtime import empty, target
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import backends, serving

CPU = torch.device("cpu")


@pytest.fixture
def planted(monkeypatch):
    """Runs a self-check with one piece of the kernels' text replaced, and returns whether it passes."""

    def passes(check, wave, right, wrong):
        original, found = target.translation_unit, []

        def with_fault(*arguments):
            text = original(*arguments)
            found.append(right in text)
            return text.replace(right, wrong)

        with monkeypatch.context() as patch, serving(CPU, CpuBackend(wave)):
            patch.setattr(target, "translation_unit", with_fault)
            error = all_checks()[check].run(CPU)
        assert any(found), "the text to replace is gone from the kernels"
        return error <= all_checks()[check].tolerance

    return passes


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ("interpolate", "later_starts) : WAVE - 1 - lane", "later_starts) : 32 - 1 - lane"),
        ("texture", "row += AT_ONCE", "row += 32 / COLUMNS"),
        ("interpolate", "const LaneMask leaders", "const u32 leaders"),
        ("texture", "const LaneMask later_starts = wave_ballot", "const LaneMask later_starts = (u32)wave_ballot"),
    ],
    ids=["32 lanes in a run", "32 lanes in a loop", "32-bit mask", "32-bit ballot"],
)
def test_assuming_32_lanes_passes_at_32_and_fails_at_64(check, right, wrong, planted):
    assert planted(check, 32, right, wrong)
    assert not planted(check, 64, right, wrong)


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ("antialias", "c.weight());\n  }\n  __syncthreads();", "c.weight());\n  }"),
        ("build_mip", "__syncthreads();\n    fine = coarse", "fine = coarse"),
        ("wave primitives", "= value;\n  __syncthreads();", "= value;"),
    ],
    ids=["shared weights", "global mip levels", "shared exchange"],
)
def test_a_missing_barrier_fails(check, right, wrong, wave, planted):
    assert not planted(check, wave, right, wrong)


@pytest.mark.parametrize("wave", [32, 64])
def test_a_return_before_a_vote_names_the_kernel_and_the_line(wave, planted):
    message = r"kernel rasterize_backward.*has returned.*needs it for the \w+ at mesh/rasterize_backward\.hip:\d+"
    with pytest.raises(LaunchError, match=message):
        planted("rasterize", wave, "if (!wave_any(active)) return;", "if (!active) return;")


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x < 64) return;\n__syncthreads();", r"has returned.*barrier at .*test\.hip:3"),
        ("if (threadIdx.x < 64) __syncthreads();\nelse __syncthreads();", r"diverged.*hip:2, and thread 64 .*hip:3"),
        ("if (lane_index() == 5) return;\n*out = wave_read(1, 5);", r"has returned.*shuffle at .*test\.hip:3"),
        ("if (lane_index() & 1) wave_any(true);\nelse wave_any(false);", r"diverged.*vote at .*hip:3.*vote at .*hip:2"),
    ],
    ids=["barrier after a return", "two barriers", "read from a lane that left", "two votes"],
)
def test_divergence_is_an_error_and_the_next_launch_works(body, message, wave, program):
    kernels = program(
        f"KERNEL bad(int* out) {{\n{body}\n}}\nKERNEL good(int* out) {{ *out = count_lanes(wave_ballot(1)); }}"
    )
    out = torch.zeros(1, dtype=torch.int32)
    with serving(CPU, CpuBackend(wave)):
        with pytest.raises(LaunchError, match=f"kernel bad, with {wave} lanes to a wave: .*{message}"):
            kernels.kernel("bad", CPU).launch(1, out)
        kernels.kernel("good", CPU).launch(1, out)
    assert out.item() == wave


def test_shared_memory_and_fresh_outputs_are_poisoned(program):
    leak = program("""KERNEL leak(float* out) {
      __shared__ float left_over;
      if (threadIdx.x == 0) out[block_index()] = left_over, left_over = 1.f;
    }""")
    with serving(CPU, CpuBackend(32)):
        out = torch.zeros(3)
        leak.kernel("leak", CPU).launch(3 * 256, out)
        assert out.isnan().all() and empty(5, 2, device=CPU).isnan().all()


def test_lanes_and_blocks_run_in_the_order_asked_for(program):
    log = program("KERNEL record(int* turns, int* clock) { turns[atomicAdd(clock, 1)] = thread_index(); }")

    def turns(order):
        out = torch.zeros(5 * 256, dtype=torch.int32)
        with serving(CPU, CpuBackend(64, order)):
            log.kernel("record", CPU).launch(len(out), out, torch.zeros(1, dtype=torch.int32))
        return out.tolist()

    in_order = list(range(5 * 256))
    assert turns("forward") == in_order and turns("reverse") == in_order[::-1]
    assert turns("1") == turns("1") != turns("2") and sorted(turns("2")) == in_order


def test_the_environment_chooses_the_mode(program, monkeypatch):
    monkeypatch.delitem(backends, CPU, raising=False)
    monkeypatch.setenv("ANY3D_CPU_WAVE", "16")
    with pytest.raises(ValueError, match="ANY3D_CPU_WAVE must be 32, 64 or unset, got '16'"):
        empty(1, device=CPU)
    monkeypatch.setenv("ANY3D_CPU_WAVE", "64")
    assert program("#pragma any3d generic\nKERNEL k() {}").kernel("k", CPU).wave == 64
    del backends[CPU]
