"""Real runs of pip in a fresh environment, on tiny wheels in a folder."""

import importlib.util
import os
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROCM_TORCH = "2.9.1+rocm7.2.0.git1234"


def write_wheel(folder, name, version, *needs):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = "".join(f"Requires-Dist: {need}\n" for need in needs)
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
        )
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


@pytest.fixture
def install(tmp_path):
    """Returns the command's run, and what the environment then holds."""
    venv.create(tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    for name in ("any3d", "packaging", "pip"):
        (site / name).symlink_to(Path(importlib.util.find_spec(name).origin).parent)
    zipfile.ZipFile(write_wheel(tmp_path, "torch", ROCM_TORCH)).extractall(site)
    for wheel in (
        ("torch", "2.1.0"),
        ("torchvision", "0.16.0", "torch"),
        ("numpy", "1.26"),
        ("numpy", "2.0"),
        ("xformers", "0.0.22", "torch==2.1.0"),
        ("spconv-cu120", "2.3"),
        ("gsplat", "1.0"),
        ("gsplat", "1.5.3", "ninja"),
        ("ninja", "1.0"),
        ("helper", "1.0", "numpy", "torch>=2", "xformers", "spconv-cu120", "torchvision", "gsplat"),
        ("demanding", "1.0", "torch==2.1.0"),
    ):
        write_wheel(tmp_path, *wheel)

    def run(text):
        (tmp_path / "requirements.txt").write_text(text)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))}
        environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
        command = [tmp_path / "env/bin/python", "-m", "any3d", "install", "-r", "requirements.txt"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done, {path.stem for path in site.glob("*.dist-info")}

    return run


def test_pytorch_is_kept_pins_are_honoured_and_cuda_stays_out_of_dependencies_too(install):
    done, installed = install("torch==2.1.0\nnumpy<2\nhelper\nfused-ssim\n")
    assert done.returncode == 0, done.stderr
    assert installed == {f"torch-{ROCM_TORCH}", "numpy-1.26", "helper-1.0", "gsplat-1.5.3", "ninja-1.0"}
    left_out, blocking = done.stdout.partition("Left out")[2].split("Still blocks")
    assert "xformers, a dependency" in left_out and "any3d serves spconv" in left_out
    assert "fused-ssim" in blocking and f"get the one for PyTorch {ROCM_TORCH}" in blocking and "served by" in blocking


def test_a_package_that_needs_another_pytorch_changes_nothing(install):
    done, installed = install("numpy\ndemanding\n")
    assert done.returncode == 1 and "nothing was changed" in done.stderr
    assert installed == {f"torch-{ROCM_TORCH}"}
