import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_pure_python_carries_its_kernels_and_leaves_pytorch_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (path,) = tmp_path.glob("any3d-*-py3-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        (metadata,) = (wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/METADATA"))
        packaged = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (file for file in (ROOT / "src").rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    assert packaged == {file.relative_to(ROOT / "src").as_posix() for file in files}
    assert "License-Expression: MIT" in metadata
    assert not [
        line for line in metadata.splitlines() if line.startswith(("Requires-Dist: torch", "Requires-Dist: triton"))
    ]
