"""Every way of serving gives a ROCm build the same defaults. A folder named torch stands in for that build."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ATTENTION, OLD, NEW = "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
SPLIT = "max_split_size_mb:512"
TORCH = """
import json, os, types
cuda = types.SimpleNamespace(_lazy_call=lambda call: None)
with open("seen.json", "w") as file:
    json.dump({name: value for name, value in os.environ.items() if "TORCH" in name}, file)
"""
WAYS = {
    "run": ["-m", "any3d", "run", "-c", "import torch"],
    "install": ["-c", "import any3d; any3d.install(); import torch"],
    "enable": ["-c", "from any3d.dropin import install_finder; install_finder(); import torch"],
    "doctor": ["-m", "any3d", "doctor"],
}


@pytest.fixture
def seen_by_pytorch(tmp_path):
    def run(arguments, version="2.9.1", hip="'7.2.1'", **own):
        (tmp_path / "torch").mkdir()
        (tmp_path / "torch/__init__.py").write_text(TORCH)
        (tmp_path / "torch/version.py").write_text(f"__version__ = '{version}'\nhip: Optional[str] = {hip}\n")
        clean = {name: value for name, value in os.environ.items() if "TORCH" not in name}
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=clean | own, capture_output=True)
        return json.loads((tmp_path / "seen.json").read_text())

    return run


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        ({"hip": "None"}, {}),
        ({}, {ATTENTION: "1", OLD: SPLIT}),
        ({"version": "2.10.0+rocm7.1"}, {ATTENTION: "1", NEW: SPLIT}),
        ({ATTENTION: "0", OLD: "mine"}, {ATTENTION: "0", OLD: "mine"}),
        ({NEW: "mine"}, {ATTENTION: "1", NEW: "mine"}),
    ],
)
def test_rocm_gets_defaults_but_never_over_the_users_own(way, build, expected, seen_by_pytorch):
    assert seen_by_pytorch(WAYS[way], **build) == expected


def test_install_after_pytorch_still_sets_them(seen_by_pytorch):
    script = "import torch, any3d, importlib; any3d.install(); importlib.reload(torch)"
    assert seen_by_pytorch(["-c", script]) == {ATTENTION: "1", OLD: SPLIT}


def test_the_image_gets_them_through_enable():
    assert "\nRUN any3d enable\n" in (Path(__file__).parents[2] / "docker/Dockerfile.rocm").read_text()
