import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

WHO = "import nvdiffrast; print('ours' if 'any3d' in nvdiffrast.__file__.split('/') else 'original')"


@pytest.fixture
def run(tmp_path):
    """Runs any3d in a folder that holds an 'original' nvdiffrast."""
    (tmp_path / "nvdiffrast.py").touch()

    def call(*arguments, command=("-m", "any3d", "run"), **variables):
        paths = filter(None, [variables.pop("PYTHONPATH", None), os.environ.get("PYTHONPATH")])
        env = os.environ | variables | {"PYTHONPATH": os.pathsep.join(paths)}
        return subprocess.run(
            [sys.executable, *command, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    return call


@pytest.mark.parametrize("program", [["sub/show.py"], ["-m", "sub.show"], ["-u", "-W", "ignore", "sub/show.py"]])
def test_a_program_sees_what_it_would_under_python(program, run, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/show.py").write_text("import sys; print(__name__, sys.argv, sys.path); sys.exit(7)")
    arguments = [*program, "--help", "-I", "--", "", "two words"]
    ours, plain = run(*arguments), run(*arguments, command=())
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, plain.stdout, "")


def test_a_traceback_has_no_frames_of_ours(run):
    assert run("-c", "1/0").stderr == run("-c", "1/0", command=()).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program(number):
    script = "import signal, time; signal.signal(2, signal.default_int_handler); print(flush=True); time.sleep(60)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", "any3d", "run", "-c", script], **pipes) as child:
        child.stdout.readline()
        child.send_signal(number)
        assert child.wait(30) == -number


def test_the_names_are_served_in_children_and_over_an_original(run, tmp_path):
    (tmp_path / "parent.py").write_text(f"""
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    exec({WHO!r}), sys.stdout.flush()
    subprocess.run([sys.executable, "-c", {WHO!r}])
    child = multiprocessing.get_context("spawn").Process(target=exec, args=({WHO!r},))
    child.start(), child.join()
""")
    assert run("parent.py").stdout.split() == ["ours"] * 3
    assert run("parent.py", ANY3D_SKIP="nvdiffrast").stdout.split() == ["original"] * 3


def test_start_up_does_not_import_pytorch(run):
    assert run("-c", f"{WHO}; import sys; print('torch' in sys.modules)").stdout.split() == ["ours", "False"]


def test_the_environments_own_sitecustomize_still_runs(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'theirs'")
    script = f"import sitecustomize; print(sitecustomize.MARK); {WHO}"
    assert run("-c", script, PYTHONPATH=str(tmp_path / "site")).stdout.split() == ["theirs", "ours"]


def test_install_serves_this_process_and_its_children(run):
    script = f"import any3d, os, sys; any3d.install(); any3d.install(); {WHO}; any3d.install(); sys.stdout.flush()"
    child = f"os.execv(sys.executable, [sys.executable, '-c', {WHO!r}])"
    assert run("-c", f"{script}; {child}", command=()).stdout.split() == ["ours", "ours"]


def test_install_after_the_original_was_imported_is_an_error(run):
    assert "came after 'import nvdiffrast'" in run("-c", "import nvdiffrast, any3d; any3d.install()", command=()).stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "message"),
    [
        ([], {}, 2, "usage: any3d run [--cpu] SCRIPT"),
        (["missing.py"], {}, 2, "can't open file"),
        (["-uI", "x.py"], {}, 1, "Python's -I turns off the start-up hook"),
        (["x.py"], {"ANY3D_ONLY": "nvdifrast"}, 1, "ANY3D_ONLY may list nvdiffrast"),
    ],
)
def test_misuse_is_explained(arguments, variables, status, message, run):
    result = run(*arguments, **variables)
    assert result.returncode == status and message in result.stderr and "Traceback" not in result.stderr


def test_an_installed_original_is_not_tried_unless_it_is_imported(run, tmp_path):
    (tmp_path / "flash_attn.py").write_text("open('tried', 'w')")
    assert run("-c", "pass").returncode == 0 and not (tmp_path / "tried").exists()


@pytest.mark.parametrize("program", [["sub/show.py"], ["-um", "sub.show"], ["-W", "ignore", "-cimport sub.show"]])
@pytest.mark.skipif(sys.version_info < (3, 11), reason="on Linux, earlier Pythons do not read ._pth files")
def test_an_embedded_python_is_served_too(program, tmp_path):
    """A ._pth file, as in ComfyUI portable, makes Python ignore PYTHONPATH."""
    (embedded := tmp_path / "embedded").mkdir()
    python = shutil.copy(os.path.realpath(sys.executable), embedded / "python")
    source = Path(__file__).parents[2] / "src"
    (embedded / "python._pth").write_text("\n".join([*filter(None, sys.path[1:]), str(source), "import site"]))
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/show.py").write_text(f"import sys; {WHO}; print(sys.argv[1:]); sys.exit(7)")
    result = subprocess.run(
        [python, "-m", "any3d", "run", *program, "-x"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (7, "ours\n['-x']\n"), result.stderr


def test_a_child_that_ignores_pythonpath_is_served_by_the_installed_hook(run):
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-E', '-c', {WHO!r}])"
    assert run("-c", script).stdout == "ours\n" and run("-c", script, command=()).stdout == "original\n"


def test_the_users_own_packages_stay_hidden_where_they_were(run):
    assert run("-c", "import sys; print(sys.flags.no_user_site)", command=("-s", "-m", "any3d", "run")).stdout == "1\n"
