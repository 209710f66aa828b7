import os
import subprocess
import venv
from pathlib import Path

import pytest

import any3d

WHO = "import importlib.util as u, sys; print(bool(u.find_spec('spconv')), 'torch' in sys.modules)"


@pytest.fixture
def environment(tmp_path):
    """The Python of a new environment that has any3d but no PyTorch, and the file that installs any3d there."""
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "installed.pth").write_text(str(Path(any3d.__file__).parents[1]))

    def python(*arguments, status=0, **variables):
        env = os.environ | {"PYTHONPATH": ""} | variables
        run = subprocess.run(
            [tmp_path / "bin/python", *arguments], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert run.returncode == status
        return (run.stdout + run.stderr).strip()

    return python, packages / "installed.pth"


def test_enable_and_disable(environment):
    python, installed = environment
    assert python("-c", WHO) == "False False"
    for _ in range(2):
        python("-m", "any3d", "enable")
    assert python("-c", WHO) == python("-I", "-c", WHO) == python("-m", "any3d", "run", "-c", WHO) == "True False"
    assert python("-c", WHO, ANY3D_SKIP="spconv") == "False False"
    assert "removed" in python("-m", "any3d", "disable")
    assert python("-c", WHO) == "False False" and list(installed.parent.iterdir()) == [installed]
    assert "not enabled" in python("-m", "any3d", "disable")


def test_uninstalling_while_enabled_leaves_python_silent(environment):
    python, installed = environment
    python("-m", "any3d", "enable")
    installed.unlink()
    assert python("-c", WHO) == "False False"


def test_a_place_that_cannot_be_written_is_explained_and_left_clean(environment):
    python, installed = environment
    (installed.parent / "zz-any3d-enable.pth").mkdir()
    assert "cannot write to" in python("-m", "any3d", "enable", status=1)
    assert len(list(installed.parent.iterdir())) == 2
