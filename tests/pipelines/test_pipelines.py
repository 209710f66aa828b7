"""Opt-in: the pipelines' own source, each in an environment from `any3d install NAME`. See docs/pipelines.md."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

RUN = [sys.executable, "-m", "any3d", "run", *([] if torch.cuda.is_available() else ["--cpu"])]
DRIVERS = sorted(path.stem.removeprefix("drive_") for path in Path(__file__).parent.glob("drive_*.py"))


def folder(name):
    if (variable := f"ANY3D_{name.upper()}") not in os.environ:
        pytest.skip(f"opt-in: set {variable}; see docs/pipelines.md")
    return Path(os.environ[variable]).resolve()


@pytest.mark.parametrize("name", DRIVERS)
@pytest.mark.timeout(7200)
def test_its_driver_passes(name, tmp_path):
    driver = Path(__file__).with_name(f"drive_{name}.py")
    assert subprocess.call([*RUN, driver, folder(name.partition("_")[0]), tmp_path, "--data", folder("data")]) == 0


def test_only_its_weights_stop_embodiedgens_sam3d(tmp_path):
    paths = os.pathsep.join(filter(None, [str(folder("embodiedgen")), os.environ.get("PYTHONPATH")]))
    (tmp_path / "weights/sam-3d-objects").mkdir(parents=True)  # or else it would download them
    command, environment = [*RUN, "-m", "embodied_gen.models.sam3d"], os.environ | {"PYTHONPATH": paths}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "FileNotFoundError" in run.stderr and "checkpoints/pipeline.yaml" in run.stderr.splitlines()[-1], run.stderr
