import json
import os
import re
import sys
from types import SimpleNamespace

import pytest
import torch

from any3d.checking import Check, all_checks
from any3d.cli import doctor, main
from any3d.cli.doctor import advice, gpus, speed, worker
from any3d.runtime import host
from any3d.runtime.torch_build import TorchBuild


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


def test_a_tall_matmul_fault_that_splitting_does_not_mend_fails(monkeypatch):
    def faulty(rows, weight, linear=torch.nn.functional.linear):
        return linear(rows, weight) * ((torch.arange(len(rows)) < 2**19) | (rows.dtype == torch.float64))[:, None]

    monkeypatch.setattr(torch.nn.functional, "linear", faulty)
    assert "wrong result" in worker.run_check("PyTorch: tall matmul", "cpu")["detail"]


def test_an_attention_that_stores_its_scores_is_detected(gpu):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        row = worker.run_check("PyTorch: fused attention", str(gpu))
    assert row["status"] == "NOTE" and "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL must be 1" in row["detail"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Lays out a machine's device files, on which PyTorch sees no GPU."""
    monkeypatch.setattr(host, "ROOT", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for variable in ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)

    def lay_out(files, hip=None, cuda=None):
        monkeypatch.setattr(torch.version, "hip", hip)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)

    return lay_out


NODES = "sys/class/kfd/kfd/topology/nodes"
RADEON = {
    "dev/kfd": "",
    f"{NODES}/0/properties": "gfx_target_version 0",
    f"{NODES}/1/properties": "gfx_target_version 120001",
}
WSL = {"dev/dxg": "", "powershell.exe": "#!/bin/sh\nprintf 'Intel UHD\\r\\nAMD Radeon RX 7800 XT\\r\\n'"}


@pytest.mark.parametrize(
    ("files", "build", "detail", "remedy"),
    [
        (RADEON, {}, "see: AMD gfx1201", "Install a ROCm build of PyTorch: "),
        (RADEON, {"cuda": "13.0"}, "see: AMD gfx1201", "--index-url"),
        (RADEON, {"hip": "7.2"}, "see: AMD gfx1201", "supports the card"),
        ({"dev/nvidiactl": ""}, {}, "NVIDIA GPU", "Install a CUDA build"),
        (WSL, {}, "see: AMD Radeon RX 7800 XT", "AMD's page for WSL"),
        (WSL, {"hip": "7.2"}, "RX 7800 XT", "export HSA_ENABLE_DXG_DETECTION=1"),
        ({"dev/dxg": ""}, {}, "/dev/dxg", "if it is a Radeon"),
        ({}, {"hip": "7.2"}, "built for AMD GPUs, and sees none", "--device /dev/kfd"),
    ],
)
def test_a_gpu_that_pytorch_misses_is_named_with_what_to_do(files, build, detail, remedy, machine):
    machine(files, **build)
    row = worker.survey("auto")
    assert row["status"] == "FAIL" and detail in row["detail"] and remedy in row["advice"]
    assert worker.survey("cpu")["status"] == "PASS"


@pytest.mark.parametrize("files", [{}, {"dev/dxg": "", "powershell.exe": "#!/bin/sh\necho Intel UHD"}])
def test_a_machine_without_such_a_gpu_passes(files, machine):
    machine(files)
    assert worker.survey("auto")["status"] == "PASS"


def test_windows_gets_its_own_advice(monkeypatch):
    monkeypatch.setattr(host, "IS_WINDOWS", True)
    monkeypatch.setattr(host, "IS_LINUX", False)
    monkeypatch.setattr(host, "_display_adapters", lambda: ["AMD Radeon(TM) Graphics", "AMD Radeon RX 9070 XT"])
    assert "current driver for Windows" in advice.for_unseen_gpu(TorchBuild("2.9.1", "7.2", ""))[1]
    assert 'set "HIP_VISIBLE_DEVICES=1"' in advice.for_crash() and "dmesg" not in advice.for_hang()
    assert host.describe_exit(3221225477) == "access violation, 0xC0000005"


@pytest.mark.parametrize(
    ("archs", "chosen", "expected"),
    [
        (["gfx1201", "gfx1036"], "", None),
        (["gfx1151"], "", None),
        (["gfx1036", "gfx1201:xnack-"], "", "export HIP_VISIBLE_DEVICES=1"),
        (["gfx1151", "gfx1201"], "2,0", "export HIP_VISIBLE_DEVICES=0"),
        (["gfx803", "gfx1201"], "", "export HIP_VISIBLE_DEVICES=1"),
        (["gfx1031"], "", "a build of PyTorch for gfx1031"),
    ],
)
def test_an_integrated_or_unsupported_gpu_in_first_place_is_spotted(archs, chosen, expected, monkeypatch):
    def properties(index):
        return SimpleNamespace(name="a", gcnArchName=archs[index], major=12, minor=0, is_integrated=0, total_memory=1)

    monkeypatch.setenv("HIP_VISIBLE_DEVICES", chosen)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "hip", "7.2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(archs))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["gfx1151", "gfx1201"])
    seen = gpus.seen_gpus()
    rows = gpus.findings(seen, gpus.best_index(seen), is_users_choice=False)
    assert [expected in row["advice"] for row in rows] == [True] * bool(expected)
    assert all(row["status"] == ("FAIL" if len(archs) > 1 else "NOTE") for row in rows)


def test_what_a_machine_merely_lacks_is_a_note(monkeypatch):
    monkeypatch.setattr(host, "HAS_WAVE_SCHEDULER", False)
    monkeypatch.setenv("ANY3D_SKIP", "kaolin")
    assert [worker.run_check(name, "cpu")["status"] for name in ("wave primitives", "import kaolin")] == ["NOTE"] * 2


def test_a_served_name_that_does_not_import_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "spconv.pytorch", None)
    assert worker.run_check("import spconv", "cpu")["status"] == "FAIL"


def test_a_missing_device_or_compiler_fails_the_setup_row(monkeypatch):
    assert re.search("got 'cuda:99'|sees none", worker.survey("cuda:99")["detail"])  # by the build of PyTorch
    monkeypatch.setenv("CXX", "no-such-compiler")
    row = worker.survey("cpu")
    assert row["status"] == "FAIL" and "needs GCC or Clang" in row["detail"] and "pytorch" in row["system"]


def test_speed_gives_each_scene_beside_the_copy_bandwidth(capsys):
    assert main(["doctor", "--speed", "--json", "--device", "cpu"]) == 0
    rows = json.loads(capsys.readouterr().out)["checks"][1:]
    assert [row["name"] for row in rows] == list(speed.SCENES) and all(row["ms"] * row["copy_gb_per_s"] for row in rows)
