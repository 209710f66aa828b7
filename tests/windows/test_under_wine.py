"""Every command on Windows' Python and PyTorch, installed from the wheel. `make windows` runs these."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from conformance.replay import RECORDINGS
from windows.machine import USER, Machine

pytestmark = [
    pytest.mark.skipif("ANY3D_WINE" not in os.environ, reason="opt-in: run 'make windows'"),
    pytest.mark.timeout(1800),
]

ROOT = Path(__file__).parents[2]
TRIANGLE = """
import multiprocessing, subprocess, sys
import beside

def draw():
    import torch, nvdiffrast.torch as dr
    pos, tri = torch.tensor([[[-1, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1.0]]]), torch.tensor([[0, 1, 2]])
    print(int(dr.rasterize(dr.RasterizeCudaContext(), pos.cuda(), tri.cuda(), (4, 4))[0][..., 3].sum()), flush=True)

if __name__ == "__main__":
    (child := multiprocessing.Process(target=draw)).start(), child.join()
    subprocess.run([sys.executable, "-c", "import nvdiffrast; print('child')"])
    sys.exit(7)
"""
REPLAY = """
import os, sys, torch
sys.path.append(sys.argv[1])
from conformance.replay import RECORDINGS, replay
for path in RECORDINGS:
    os.environ["ANY3D_DGR"] = "depth" if path.stem.startswith("dgr_depth") else ""
    assert replay(path, torch.device("cpu")) == [], path
print(len(RECORDINGS), "match")
"""
PROBE = "import importlib.util; print(bool(importlib.util.find_spec('spconv')))"


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True)
    machine = Machine(folder)
    machine.run(machine.python, "-m", "pip", "install", "--no-deps", *folder.glob("*.whl"))
    (machine.home / "work").mkdir()
    (machine.home / "work/triangle.py").write_text(TRIANGLE)
    (machine.home / "work/beside.py").touch()
    yield machine
    machine.shut_down()
    shutil.rmtree(folder)


@pytest.fixture(params=["Clang from PyPI", "MinGW's GCC"])
def compiler(request, windows):
    if request.param.startswith("Clang"):
        yield {}
    else:
        with windows.mingw() as command:
            yield {"CXX": command, "ANY3D_CACHE": "C:\\gcc-cache"}


def test_the_doctor_passes(windows, compiler):
    report = json.loads(windows.any3d("doctor", "--json", "--timeout", 600, **compiler))
    assert [row["name"] for row in report["checks"] if row["status"] != "PASS"] == ["wave primitives"] and report["ok"]
    assert ("GCC" if compiler else "clang") in report["system"]["compiler"]
    assert compiler or USER in report["system"]["cache"]


def test_the_recordings_replay(windows, compiler):
    assert windows.any3d("run", "-c", REPLAY, ROOT / "tests", **compiler).endswith(f"{len(RECORDINGS)} match\n")
    assert not list((windows.home / "AppData/Local/Temp").glob("any3d-*/kernels.*"))


def test_run_serves_children_and_passes_on_the_exit_code(windows):
    assert windows.any3d("run", "--cpu", "work\\triangle.py", status=7).split() == ["16", "child"]


def test_enable_and_disable(windows):
    assert "\\u738b" in windows.any3d("enable")  # its path, in a code page that lacks the letter
    assert windows.run(windows.python, "-c", PROBE) == "True\n"
    windows.any3d("disable")
    assert windows.run(windows.python, "-c", PROBE) == "False\n"


def test_render_and_a_warm_cache_without_a_compiler(windows):
    (windows.home / "椅子.obj").write_text("v -1 -1 0 1 0 0\nv 1 -1 0 1 0 0\nv 0 1 0 1 0 0\nf 1 2 3\n")
    render = "render", "椅子.obj", "--size", 32, "--azimuth", 0, "--elevation", 0, "-o"
    windows.any3d(*render, "椅子.png")
    hidden = (windows.packages / "ziglang").rename(windows.home / "hidden")
    try:
        windows.any3d(*render, "again.png")
        cold = windows.any3d(*render, "cold.png", status=1, ANY3D_CACHE="C:\\cold")
    finally:
        hidden.rename(windows.packages / "ziglang")
    first, again = (np.array(Image.open(windows.home / name).convert("RGB")) for name in ("椅子.png", "again.png"))
    assert first[18, 16, 0] > 150 > first[18, 16, 1] and (first == again).all()
    assert "pip install ziglang" in cold and "apt" not in cold and "Traceback" not in cold


def test_compile_fills_the_cache(windows):
    assert "rasterize" in windows.any3d("compile", "--arch", "cpu", "--quick")


def test_install(windows):
    (windows.home / "需要.txt").write_text("torch==2.1.0+cu121\r\nsix\r\nxformers\r\ncubvh\r\n", encoding="utf-16")
    left_out, blocking = windows.any3d("install", "-r", "需要.txt").split("Still blocks")
    assert "any3d serves xformers" in left_out and (windows.packages / "six.py").exists()
    assert "cubvh" in left_out + blocking


def test_port_writes_advises_for_windows_and_reverts(windows):
    (tree := windows.home / "扩展").mkdir()
    source = b"__global__ void vote(unsigned* out) { *out = __ballot_sync(0xffffffff, threadIdx.x < 5); }\r\n"
    (tree / "vote.cu").write_bytes(source)
    report = windows.any3d("port", "扩展", "--write", "--arch", "gfx1100", "--arch", "gfx1201")
    assert 'set "PYTORCH_ROCM_ARCH=gfx1100;gfx1201" && pip install' in report and "hip-dev" not in report
    assert (tree / "vote.cu").read_bytes() != source
    windows.any3d("port", "扩展", "--revert")
    assert (tree / "vote.cu").read_bytes() == source


def test_a_radeon_under_the_cpu_build_is_named(windows):
    key = r"HKLM\SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}\0007"
    windows.run("reg", "add", key, "/v", "DriverDesc", "/d", "AMD Radeon RX 9070 XT", "/f")
    (driver := windows.prefix / "drive_c/windows/system32/amdhip64_7.dll").touch()
    try:
        report = windows.any3d("doctor", status=1)
    finally:
        driver.unlink()
        windows.run("reg", "delete", key, "/f")
    assert "does not see: AMD Radeon RX 9070 XT" in report and "AMD's page for Windows" in report


def test_an_embedded_python_takes_the_documented_commands(windows):
    python = windows.embedded_python()
    shutil.copytree(ROOT / "src", (clone := windows.home / "portable/any3d") / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    page = (ROOT / "docs/radeon.md").read_text()
    commands = [line.split()[1:] for line in page.splitlines() if line.startswith("python_embeded\\python.exe")]
    install, (enable, doctor) = commands[:-2], commands[-2:]
    for words in install:
        windows.run(python, *(word.strip('"') for word in words), cwd=clone.parent)
    assert windows.run(python, "-s", "-m", "any3d", "run", "--cpu", "work\\triangle.py", status=7).split() == [
        "16",
        "child",
    ]
    assert windows.run(python, "-s", "-c", PROBE) == "False\n"
    windows.run(python, *enable)
    assert windows.run(python, "-s", "-c", PROBE) == "True\n"
    assert "checks passed on the CPU" in windows.run(python, *doctor)
