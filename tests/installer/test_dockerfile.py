"""The image has not been built. Its logic is in three commands, which are run here or in their own tests."""

import re
import shlex
from pathlib import Path
from string import Template

from any3d.cli import compile, enable, install, main

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docker/Dockerfile.rocm").read_text()


def test_its_commands_are_valid_with_its_defaults(monkeypatch):
    defaults, calls = dict(re.findall(r"(?m)^ARG (\w+)=(.*)", TEXT)), []
    monkeypatch.setattr(install, "carry_out", calls.append)
    for command in (compile, enable):
        monkeypatch.setattr(command, "main", lambda args: calls.append(args) or 0)
    for line in re.findall(r"(?m)^RUN any3d (.*)", TEXT):
        assert main(shlex.split(Template(line).substitute(defaults))) == 0
    plan, compiling, _ = calls
    assert "xatlas" in plan.requirements and compiling.arch == ["gfx1201"]


def test_what_it_copies_exists():
    copied = [name for line in re.findall(r"(?m)^COPY (.*)", TEXT) for name in line.split()[:-1]]
    assert len(copied) == 4 and all((ROOT / name).exists() for name in copied)
