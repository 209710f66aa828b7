"""The HIP back end against AMD's real runtime. The cases need a process of their own, which can load ROCm 7."""

import os
import re
from pathlib import Path

import pytest

from amd.emulator import EMULATED_TARGETS
from amd.toolchains import run_python

CASES = Path(__file__).with_name("hip_runtime_cases.py")


@pytest.mark.parametrize(
    ("card", "variables", "target", "wave"),
    [
        ("gfx1201", {}, "gfx1201", 32),
        ("gfx942", {}, "gfx942", 64),
        ("gfx1103", {"HSA_OVERRIDE_GFX_VERSION": "11.0.0"}, "gfx1100", 32),
    ],
    ids=["RDNA", "CDNA", "HSA_OVERRIDE_GFX_VERSION"],
)
def test_on_a_simulated_gpu(card, variables, target, wave):
    expected = {"SIMULATED_CARD": card, "EXPECTED_TARGET": target, "EXPECTED_WAVE": str(wave)}
    run = run_python("rocm7", "-m", "pytest", "-q", "-p", "no:cacheprovider", CASES, **variables, **expected)
    assert run.returncode == 0 and re.search(r"\d+ passed in", run.stdout), run.stdout + run.stderr


@pytest.mark.emulated
@pytest.mark.skipif("ANY3D_EMULATOR" not in os.environ, reason="opt-in: see docs/hardware.md")
@pytest.mark.parametrize("arch", EMULATED_TARGETS)
def test_a_graph_triples_eight_floats_through_the_runtime_on_the_emulator(arch, tmp_path):
    run = run_python("rocm7", CASES.with_name("graph_on_runtime.py"), arch, tmp_path)
    assert run.returncode == 0, run.stderr
    assert run.stdout.strip() == str([[factor * i for i in range(8)] for factor in (3.0, 9.0)]), run.stderr
