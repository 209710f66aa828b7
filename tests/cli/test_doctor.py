import json
import sys

import pytest
import torch

from any3d.checking import Check, all_checks
from any3d.cli import doctor, main
from any3d.cli.doctor import system, worker


def test_every_check_passes_and_the_report_names_the_machine(fast_device, capsys):
    status = main(["doctor", "--json", "--device", str(fast_device)])
    report = json.loads(capsys.readouterr().out)
    assert {row["name"]: row["status"] for row in report["checks"]} == dict.fromkeys(["setup", *all_checks()], "PASS")
    assert status == 0 and report["ok"]
    assert {"any3d", "pytorch", "device", "target", "wave size", "compiler"} <= set(report["system"])


def test_a_hang_or_a_crash_fails_only_its_own_row(monkeypatch, capsys):
    stand_in = f"""
import json, os, sys, time
name = sys.argv[1]
if name == "hangs": time.sleep(600)
if name == "crashes": print("Memory access fault by GPU", file=sys.stderr, flush=True), os.abort()
extra = {{"system": {{"device": "cpu"}}, "checks": ["hangs", "crashes", "works"]}} if name == "setup" else {{}}
print({doctor.RESULT_MARK!r} + json.dumps({{"status": "PASS", "detail": "fine", **extra}}))
"""
    monkeypatch.setattr(doctor, "_WORKER", [sys.executable, "-c", stand_in])
    assert main(["doctor", "--timeout", "3"]) == 1
    text = " ".join(capsys.readouterr().out.split())
    assert "FAIL hangs no answer in 3 s -> On a slow machine" in text
    assert "FAIL crashes crashed (Aborted) Memory access fault by GPU -> Check" in text
    assert "PASS works" in text and "2 of 4 checks failed" in text


@pytest.mark.parametrize("run", [lambda device: 0.5, lambda device: float("nan"), lambda device: 1 / 0])
def test_a_wrong_result_or_an_exception_fails_with_the_checks_advice(run, monkeypatch):
    monkeypatch.setattr("any3d.checking.all_checks", lambda: {"it": Check(run, 1e-4, "do this")})
    row = worker.run_check("it", "cpu")
    assert (row["status"], row["advice"]) == ("FAIL", "do this")


def test_pytorchs_tall_matmul_fault_is_detected(monkeypatch):
    def faulty(rows, weight, linear=torch.nn.functional.linear):
        return linear(rows, weight) * ((torch.arange(len(rows)) < 2**19) | (rows.dtype == torch.float64))[:, None]

    monkeypatch.setattr(torch.nn.functional, "linear", faulty)
    assert "wrong result" in worker.run_check("PyTorch: tall matmul", "cpu")["detail"]


def test_an_attention_that_stores_its_scores_is_detected(gpu):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        row = worker.run_check("PyTorch: fused attention", str(gpu))
    assert row["status"] == "FAIL" and "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL=1" in row["advice"]


def test_an_amd_card_under_the_wrong_pytorch_is_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(system, "AMD_DEVICE", tmp_path)
    monkeypatch.setattr(system, "NVIDIA_DEVICE", tmp_path / "absent")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "hip", None)
    assert "Install a ROCm build" in worker.survey("auto")["advice"]
    assert worker.survey("cpu")["status"] == "PASS"


def test_a_missing_device_or_compiler_fails_the_setup_row(monkeypatch):
    assert "got 'cuda:99'" in worker.survey("cuda:99")["detail"]
    monkeypatch.setenv("CXX", "no-such-compiler")
    row = worker.survey("cpu")
    assert row["status"] == "FAIL" and "needs GCC or Clang" in row["detail"] and "pytorch" in row["system"]
