"""The Triton path without a GPU, and the ways out of it."""

from pathlib import Path

import pytest
import torch

from amd.toolchains import run_python
from any3d.checking import all_checks
from any3d.runtime import triton_program
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving
from any3d.sparse import implicit_gemm
from any3d.sparse.convolve import _uses_tf32


def test_the_kernels_pass_on_tritons_interpreter():
    cases = Path(__file__).with_name("interpreter_cases.py")
    run = run_python("triton", "-m", "pytest", "-q", "-p", "no:cacheprovider", cases, TRITON_INTERPRET="1")
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout


@pytest.mark.parametrize(("version", "reason"), [(None, "not installed"), ("0.0", "cannot compile convolve")])
def test_without_a_working_triton_it_warns_and_is_still_right(version, reason, monkeypatch):
    backend, check = CpuBackend(), all_checks()["convolve, float16"]
    backend.arch = "gfx1201"
    monkeypatch.setattr(triton_program, "triton_version", lambda: version)
    monkeypatch.setattr(triton_program, "_triton_source", None)
    with serving(torch.device("cpu"), backend), pytest.warns(UserWarning, match="falls back") as warnings:
        assert check.run(torch.device("cpu")) <= check.tolerance
    assert reason in str(warnings[0].message)


@pytest.mark.filterwarnings("error")
def test_a_gpu_with_matrix_cores_uses_them(gpu, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(implicit_gemm, "_chosen", {})
    check = all_checks()["convolve, float16"]
    assert check.run(gpu) <= check.tolerance
    used = triton_program.has_matrix_cores(next(iter(implicit_gemm._chosen))[0].arch)
    assert [tiling is not None for tiling in implicit_gemm._chosen.values()] == [used] * 3


@pytest.mark.parametrize(("hip", "precision"), [(None, "tf32"), ("7.0", "ieee")])
def test_tf32_is_never_asked_of_amd_even_where_it_is_allowed(hip, precision, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", hip)
    assert implicit_gemm._precision(torch.float32, _uses_tf32(True)) == precision
