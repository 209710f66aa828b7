import codecs
import json
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

from any3d.cli import main
from any3d.port import check, record
from any3d.port.check.results import Compiled

VOTE = "__global__ void vote(unsigned* out) {\n  *out = __ballot_sync(0xffffffff, threadIdx.x < 5);\n}\n"
UNKNOWN = '__global__ void odd(int* out) {\n  asm("frobnicate.b32 %0;" : "=r"(*out));\n}\n'


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


@pytest.fixture
def tree(tmp_path):
    folder = tmp_path / "my extension"
    (folder / "csrc/deep er").mkdir(parents=True)
    (folder / "csrc/vote.cu").write_text(VOTE)
    (folder / "csrc/deep er/last.cuh").write_text(VOTE.strip())
    (folder / "csrc/plain.cu").write_text("__global__ void nothing() {}\n")
    (folder / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    (folder / "csrc/vote.cu").chmod(0o755)
    return folder


def port(tree, *flags):
    return main(["port", str(tree), *flags])


def test_writing_twice_changes_nothing_and_reverting_restores_the_tree(tree, capsys):
    before = snapshot(tree)
    assert port(tree, "--write") == 0
    written = snapshot(tree)
    assert b"any3d_port::" in written["csrc/vote.cu"][1] and written["csrc/vote.cu"][0] == before["csrc/vote.cu"][0]
    assert written["csrc/plain.cu"] == before["csrc/plain.cu"]
    assert port(tree, "--write") == 0 and snapshot(tree) == written
    assert "Nothing to change" in capsys.readouterr().err
    assert port(tree, "--revert") == 0 and snapshot(tree) == before
    assert not (tree.parent / "ran").exists()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_diff_is_what_write_does(newline, tree, capsysbinary):
    (tree / "csrc/vote.cu").write_bytes(VOTE.replace("\n", newline).encode())
    before, copy = snapshot(tree), shutil.copytree(tree, tree.with_name("copy"))
    assert port(tree) == 0 and snapshot(tree) == before
    subprocess.run(["git", "apply"], input=capsysbinary.readouterr().out, cwd=copy, check=True)
    assert port(tree, "--write") == 0
    (tree / record.NAME).unlink()
    assert snapshot(copy) == snapshot(tree)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding", "comment"),
    [
        (b"", "utf-8", "größer 三"),
        (codecs.BOM_UTF8, "utf-8", "größer"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "größer 三"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "größer"),
        (b"", "cp1252", "größer"),
        (b"", "gbk", "三角形"),
    ],
)
def test_encodings_and_line_ends_are_kept(mark, encoding, comment, newline, tree):
    def saved(text):
        return mark + text.replace("\n", newline).encode(encoding)

    text = f"// {comment}\n" + VOTE.replace("< 5", f"< /* {comment} */ 5")
    (tree / "csrc/vote.cu").write_text(text, encoding="utf-8")
    (tree / "csrc/saved.cu").write_bytes(saved(text))
    assert port(tree, "--write") == (3 if "16" in encoding else 0)  # clang cannot read UTF-16
    assert (tree / "csrc/saved.cu").read_bytes() == saved((tree / "csrc/vote.cu").read_text("utf-8")) != saved(text)
    assert port(tree, "--revert") == 0 and (tree / "csrc/saved.cu").read_bytes() == saved(text)


def test_unsafe_code_sets_the_exit_code_and_is_named_by_its_present_line(tree, capsys):
    (tree / "csrc/odd.cu").write_text(VOTE + UNKNOWN)
    for flags in ([], ["--write"], []):
        assert port(tree, *flags) == 3
        (line,) = (line for line in capsys.readouterr().err.splitlines() if ": unsafe:" in line)
        path, number, _ = line.split(":", 2)
        assert "frobnicate" in line and "frobnicate" in (tree / path).read_text().splitlines()[int(number) - 1]


def test_a_file_that_cannot_be_read_as_text_is_reported(tree, capsys):
    (tree / "csrc/wide.cu").write_bytes(VOTE.encode("utf-32"))
    assert port(tree) == 3 and "csrc/wide.cu: unsafe: not read" in capsys.readouterr().err


def test_nothing_outside_the_tree_is_read_or_written(tree, capsys):
    outside = tree.with_name("outside")
    outside.mkdir()
    (outside / "odd.cu").write_text(VOTE + UNKNOWN)
    (outside / "hard.cu").write_text(VOTE)
    (tree / "linked").symlink_to(outside)
    (tree / "linked.cu").symlink_to(outside / "odd.cu")
    (tree / "loop").symlink_to(tree)
    (tree / "hard.cu").hardlink_to(outside / "hard.cu")
    before = snapshot(outside)
    assert port(tree, "--write") == 0 and snapshot(outside) == before
    notes = [line.partition(":")[0] for line in capsys.readouterr().err.splitlines() if "link out of the tree" in line]
    assert notes == ["linked", "linked.cu"]


def test_our_folder_may_not_be_a_link(tree, capsys):
    tree.with_name("outside").mkdir()
    (tree / "any3d_port").symlink_to(tree.with_name("outside"))
    before = snapshot(tree.parent)
    assert port(tree, "--write") == 1 and snapshot(tree.parent) == before
    assert "is a link" in capsys.readouterr().err


@pytest.mark.parametrize("failing", range(1, 6))
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_run_that_fails_midway_leaves_the_tree_as_it_was(error, failing, tree, monkeypatch):
    before, calls, real = snapshot(tree), [], Path.replace

    def replace(draft, path):
        calls.append(path)
        if len(calls) == failing:
            raise error
        return real(draft, path)

    monkeypatch.setattr(Path, "replace", replace)
    assert port(tree, "--write") in (1, 130) and snapshot(tree) == before


def test_reverting_never_loses_an_edit(tree, capsys):
    before, path = snapshot(tree), tree / "csrc/vote.cu"
    port(tree, "--write")
    path.write_text(path.read_text() + "// mine\n")
    edited = snapshot(tree)
    assert port(tree, "--revert") == 1 and snapshot(tree) == edited
    assert "csrc/vote.cu" in capsys.readouterr().err.splitlines()[-1]
    path.rename(tree.with_name("mine.cu"))
    assert port(tree, "--revert") == 0 and path.read_bytes() == before["csrc/vote.cu"][1]


def test_an_edit_between_two_runs_survives_and_so_does_the_first_original(tree, capsys):
    before, path = snapshot(tree), tree / "csrc/vote.cu"
    port(tree, "--write")
    path.write_text(mine := path.read_text() + VOTE.replace("vote", "again"))
    assert port(tree, "--write") == 0 and path.read_text() != mine
    assert port(tree, "--revert") == 0 and path.read_text() == mine and (tree / "any3d_port/lanes.h").exists()
    said = capsys.readouterr().err
    assert "vote.cu is back at the text that you edited" in said and "reverted csrc/vote.cu" not in said
    path.unlink()
    assert port(tree, "--revert") == 0 and path.read_text() == VOTE and snapshot(tree).keys() == before.keys()


def test_an_edited_header_of_ours_is_kept(tree, capsys):
    port(tree, "--write")
    (header := tree / "any3d_port/lanes.h").write_text(mine := header.read_text() + "// mine\n")
    (tree / "csrc/new.cu").write_text(VOTE)
    assert port(tree, "--write") == 0 and header.read_text() == mine
    assert "any3d_port/lanes.h: note: you have edited" in capsys.readouterr().err


@pytest.mark.parametrize("renames", [0, 1, 3])
def test_a_run_that_is_killed_leaves_nothing_once_it_is_repeated_and_reverted(renames, tree):
    before = snapshot(tree)
    script = f"""if True:
        import os, pathlib, sys, any3d.cli
        left, real = iter(range({renames}, -1, -1)), pathlib.Path.replace
        pathlib.Path.replace = lambda *paths: real(*paths) if next(left) else os._exit(9)
        any3d.cli.main(["port", sys.argv[1], "--write"])"""
    assert subprocess.run([sys.executable, "-c", script, tree]).returncode == 9 and list(tree.rglob("*.tmp"))
    assert port(tree, "--write") == 0 and port(tree, "--revert") == 0 and snapshot(tree) == before


@pytest.mark.parametrize(
    ("folder", "mark"), [("third_party/algebra", "notes.txt"), ("algebra", "COPYING.MPL2"), ("include/Algebra", "Core")]
)
def test_a_large_library_that_knows_hip_is_left_as_it_is(folder, mark, tree, capsys):
    (tree / folder).mkdir(parents=True)
    (tree / folder / mark).write_text('#include "all.h"')
    (tree / folder / "all.h").write_text(text := f"#ifdef __HIPCC__\n#endif\n{VOTE}//{' ' * 2**19}\n")
    assert port(tree, "--write") == 0 and (tree / folder / "all.h").read_text() == text
    assert f"{folder}: note: a library that knows HIP" in capsys.readouterr().err
    (tree / folder / "all.h").write_text(text.replace("__HIPCC__", "OTHER"))
    assert port(tree, "--write") == 0 and "any3d_port::" in (tree / folder / "all.h").read_text()


def test_an_old_standard_is_raised(tree):
    script = (
        "from torch.utils.cpp_extension import load\nload('e', [], ['-O3 -std=c++%s', '/std:c++%s', '-std=c++20'])\n"
    )
    (tree / "setup.py").write_text(script % (11, 14))
    assert port(tree, "--write") == 0 and (tree / "setup.py").read_text() == script % (17, 17)


def test_a_cmake_project_is_not_told_to_use_pip(tree, capsys):
    (tree / "CMakeLists.txt").write_text("project(e CUDA)\n")
    assert port(tree) == 3 and "pip install" not in capsys.readouterr().err


def test_the_cause_of_a_failed_check_comes_first(tree, capsys, monkeypatch):
    log = "In file included from a.h:1:\n" * 700 + "b.h:4:2: error: C++17 is required\n" + "c.h:1: error: more\n" * 700
    results = [
        Compiled("ok.cu", "host", True, ""),
        *(Compiled("a.cu", arch, False, log) for arch in ("gfx942", "host")),
    ]
    monkeypatch.setattr(check, "check", lambda *_: types.SimpleNamespace(compiler="hipcc", results=results))
    assert port(tree, "--check", "--arch", "gfx942") == 1
    lines = capsys.readouterr().err.splitlines()
    assert lines[1] == "Cause: b.h:4:2: error: C++17 is required" and len(lines) < 60


def test_a_record_of_format_1_is_read(tree):
    (tree / "added.h").write_bytes(b"abc")
    (tree / "csrc/plain.cu").write_bytes(b"abc")
    ported = ["ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"]
    files = {"added.h": {"original": None, "ported": ported}, "csrc/plain.cu": {"original": "b2xk", "ported": ported}}
    (tree / ".any3d-port.json").write_text(json.dumps({"format": 1, "files": files}))
    assert port(tree, "--revert") == 0
    assert (tree / "csrc/plain.cu").read_bytes() == b"old" and not (tree / "added.h").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is damaged"),
        ("[]", "is damaged"),
        ('{"format": 2}', "needs a later any3d"),
        ('{"format": 1, "files": {"../new.cu": {"original": "b2xk", "ported": []}}}', "outside the sources"),
    ],
)
def test_a_bad_record_changes_nothing(text, message, tree, capsys):
    (tree / record.NAME).write_text(text)
    before = snapshot(tree.parent)
    assert port(tree, "--revert") == 1 and snapshot(tree.parent) == before and message in capsys.readouterr().err


def test_excluded_hidden_and_generated_files_stay_as_they_are(tree):
    for name in ("vendor/lib/a.cu", ".cache/a.cu", "env/a.cu", "csrc/vote_hip.cuh"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(
            "// !!! This is a file automatically generated by hipify!!!\n" * ("hip" in name) + VOTE
        )
    (tree / "env/pyvenv.cfg").touch()
    before = snapshot(tree)
    assert port(tree, "--write", "--exclude", "vendor/", "--exclude", "*/last.cuh") == 0
    assert [name for name, now in snapshot(tree).items() if before.get(name, now) != now] == ["csrc/vote.cu"]


def test_a_file_that_is_included_inside_a_namespace_gets_our_header_before_it(tree):
    (tree / "csrc/body.inl").write_text(VOTE)
    (tree / "csrc/outer.cu").write_text('namespace mine {\n#include "body.inl"\n}\n')
    assert port(tree, "--write") == 0
    assert (tree / "csrc/outer.cu").read_text().startswith('#include "../any3d_port/lanes.h"\nnamespace')


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing"], "is not a folder"),
        (["csrc/empty"], "has no .cu or .cuh file"),
        ([".", "--revert"], "nothing to revert"),
        ([".", "--check"], "needs --arch"),
    ],
)
def test_a_wrong_call_says_why(words, message, tree, capsys, monkeypatch):
    (tree / "csrc/empty").mkdir()
    monkeypatch.chdir(tree)
    assert main(["port", *words]) == 1 and message in capsys.readouterr().err
