import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import any3d
from amd.toolchains import library_of
from any3d.runtime import compilers, host

SOURCE = Path(any3d.__file__).parent


def test_only_one_file_asks_which_system_this_is():
    asking = re.compile(r"""(?<!")\b(sys\.platform (==|!=|in)|os\.name ==|platform\.system\()""")
    assert [path.name for path in SOURCE.rglob("*.py") if asking.search(path.read_text())] == ["host.py"]


def test_a_windows_command_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(host, "IS_WINDOWS", True)
    assert compilers.command_in(r'"C:\my tools\zig.exe" cc -IC:\a') == [r"C:\my tools\zig.exe", "cc", r"-IC:\a"]


def test_the_compiler_from_pypi_builds_loops_and_waves(tmp_path):
    script = """
import torch
from any3d.checking import all_checks
from any3d.runtime.cxx import CpuTarget
checks = [all_checks()[name] for name in ("wave primitives", "interpolate")]
print(CpuTarget(1).compiler.split()[0], *(check.run(torch.device("cpu")) <= check.tolerance for check in checks))"""
    paths = os.pathsep.join(filter(None, [str(library_of("zig").parent), os.environ.get("PYTHONPATH")]))
    bare = {"PATH": "", "CXX": "", "PYTHONPATH": paths, "ANY3D_CACHE": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ | bare) == b"clang True True\n"


@pytest.mark.parametrize("command", ["install --dry-run -r 椅子.txt", "install -r 没有.txt"])
def test_output_never_fails_on_a_code_page(command, tmp_path):
    (tmp_path / "椅子.txt").write_text("./椅子", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    run = subprocess.run(
        [sys.executable, "-m", "any3d", *command.split()], cwd=tmp_path, env=environment, capture_output=True
    )
    assert b"\\u" in run.stdout + run.stderr and b"Traceback" not in run.stderr
