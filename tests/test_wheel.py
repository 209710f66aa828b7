import re
import subprocess
import sys
import zipfile
from importlib import metadata as installed
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_pure_python_carries_its_kernels_and_leaves_pytorch_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (path,) = tmp_path.glob("any3d-*-py3-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        (metadata,) = (wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/METADATA"))
        licences = [wheel.read(name) for name in wheel.namelist() if re.search("(?i)licen[cs]e|copying", name)]
        packaged = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (file for file in (ROOT / "src").rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    assert packaged == {file.relative_to(ROOT / "src").as_posix() for file in files}
    assert "License-Expression: MIT" in metadata and licences == [(ROOT / "LICENSE").read_bytes()]
    assert not [
        line for line in metadata.splitlines() if line.startswith(("Requires-Dist: torch", "Requires-Dist: triton"))
    ]


def test_all_that_an_install_brings_is_free_for_commercial_use():
    pending, seen = ["any3d"], {}
    while pending:
        about = installed.metadata(name := pending.pop())
        classifiers = [line for line in about.get_all("Classifier", []) if line.startswith("License")]
        seen[name] = about.get("License-Expression") or " ".join(classifiers) or about.get("License", "")
        needs = map(Requirement, about.get_all("Requires-Dist", []))
        pending += [n.name for n in needs if n.name not in seen and (not n.marker or n.marker.evaluate({"extra": ""}))]
    assert len(seen) > 1 and not {name for name in seen if not re.search(r"\b(MIT|ISC|BSD|Apache|HPND)\b", seen[name])}
