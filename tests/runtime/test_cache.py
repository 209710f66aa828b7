import dataclasses
import os
import subprocess
import sys

import pytest
import torch

from any3d.errors import ToolchainError
from any3d.runtime import Program, cxx
from any3d.runtime.cxx import CpuTarget

SOURCE = '#pragma any3d generic\n#include "value.h"\nKERNEL put(int* out) { *out = VALUE; }\n'
CPU = torch.device("cpu")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANY3D_CACHE", str(tmp_path / "cache"))
    (tmp_path / "value.h").write_text("#define VALUE 7\n")
    (tmp_path / "put.hip").write_text(SOURCE)
    return tmp_path / "cache"


def run_put(cache, device=CPU):
    out = torch.zeros(1, dtype=torch.int32, device=device)
    Program(cache.parent / "put.hip").kernel("put", device).launch(1, out)
    return out.item()


def test_a_second_use_does_not_compile(cache, monkeypatch):
    assert run_put(cache) == 7
    monkeypatch.setattr(CpuTarget, "compile", lambda *_: pytest.fail("compiled again"))
    assert run_put(cache) == 7


def test_an_edited_header_takes_effect(cache, fast_device):
    assert run_put(cache, fast_device) == 7
    (cache.parent / "value.h").write_text("#define VALUE 8\n")
    assert run_put(cache, fast_device) == 8


def test_the_key_covers_parameters_options_target_and_compiler_but_not_the_install_folder(cache):
    source, built = Program(cache.parent / "put.hip").source, []

    def build(source=source, defines=None, **changes):
        target = CpuTarget(1)
        vars(target).update(changes, compile=lambda text: built.append(text) or b"code")
        target.build(source, defines or {})
        return len(built)

    assert [build(), build(dataclasses.replace(source, path=cache / "moved" / "put.hip"))] == [1, 1]
    assert [build(defines={"N": 1}), build(options=["-O0"]), build(name="other"), build(compiler="newer")] == [
        2,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:99] + b"?" + b[100:]])
def test_a_damaged_entry_is_rebuilt(damage, cache, fast_device):
    run_put(cache, fast_device)
    (entry,) = cache.glob("put-*")
    entry.write_bytes(damaged := damage(entry.read_bytes()))
    assert run_put(cache, fast_device) == 7 and entry.read_bytes() != damaged


def test_a_home_that_cannot_be_written_only_costs_a_warning(cache, monkeypatch):
    monkeypatch.delenv("ANY3D_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(cache.parent / "put.hip"))  # a file, since permissions do not stop root
    with pytest.warns(UserWarning, match="cannot write its kernel cache.*Set ANY3D_CACHE"):
        assert run_put(cache) == 7


def test_eight_processes_start_cold_at_once(cache, fast_device):
    script = f"""
import sys, torch
from any3d.runtime import Program
out = torch.zeros(1, dtype=torch.int32, device="{fast_device}")
print("ready", flush=True), sys.stdin.readline()
Program({str(cache.parent / "put.hip")!r}).kernel("put", out.device).launch(1, out)
print(out.item())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-W", "error::UserWarning", "-c", script], **pipes) for _ in range(8)]
    assert [child.stdout.readline() for child in children] == ["ready\n"] * 8
    for child in children:
        print(file=child.stdin, flush=True)
    assert [child.communicate(timeout=120)[0] for child in children] == ["7\n"] * 8
    assert [name[-4:] for name in os.listdir(cache)] == [".bin"]


def test_a_warm_cache_needs_no_compiler(cache, monkeypatch):
    assert run_put(cache) == 7
    monkeypatch.setattr(cxx, "find_compiler", lambda chosen: None)
    assert run_put(cache) == 7
    (cache.parent / "value.h").write_text("#define VALUE 8\n")
    with pytest.raises(ToolchainError, match=r"needs GCC or Clang.*pip install ziglang"):
        run_put(cache)


@pytest.mark.parametrize("limit", [4096, 14_000], ids=["for the source", "for the library"])
def test_a_full_temporary_folder_is_named(limit, cache):
    script = f"""
import resource, torch
from any3d.runtime import Program
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
Program({str(cache.parent / "put.hip")!r}).kernel("put", torch.device("cpu"))"""
    last_line = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "ToolchainError" in last_line and "TMPDIR" in last_line
