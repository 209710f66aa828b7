"""Real runs of pip in a fresh environment, on tiny wheels in a folder."""

import importlib.util
import os
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from installer.wheels import hash_of, write_source, write_wheel

ROCM_TORCH = "2.9.1+rocm7.2.0.git1234"


@pytest.fixture
def install(tmp_path):
    """Returns the command's run, and what the environment then holds."""
    venv.create(tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    for name in ("any3d", "charset_normalizer", "packaging", "pip", "yaml"):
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

    def run(text, file="requirements.txt", **variables):
        (tmp_path / file).write_text(text)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))}
        environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
        command = [tmp_path / "env/bin/python", "-m", "any3d", "install", "-r", file]
        done = subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True)
        return done, {path.stem for path in site.glob("*.dist-info")}

    return run


def test_pytorch_is_kept_pins_are_honoured_and_cuda_stays_out_of_dependencies_too(install):
    done, installed = install("torch==2.1.0\nnumpy<2\nhelper\ndiffoctreerast\n")
    assert done.returncode == 0, done.stderr
    assert installed == {f"torch-{ROCM_TORCH}", "numpy-1.26", "helper-1.0", "gsplat-1.5.3", "ninja-1.0"}
    left_out, blocking = done.stdout.partition("Left out")[2].split("Still blocks")
    assert "xformers, a dependency" in left_out and "any3d serves spconv" in left_out
    assert (
        "diffoctreerast" in blocking and f"get the one for PyTorch {ROCM_TORCH}" in blocking and "served by" in blocking
    )


def test_a_package_that_needs_another_pytorch_changes_nothing(install):
    done, installed = install("numpy\ndemanding\n")
    assert done.returncode == 1 and "nothing was changed" in done.stderr
    assert installed == {f"torch-{ROCM_TORCH}"}


def added(install, text, **options):
    """What an install that succeeds adds to the environment, and what it says still blocks."""
    done, installed = install(text, **options)
    assert done.returncode == 0, done.stderr
    return installed - {f"torch-{ROCM_TORCH}"}, done.stdout.partition("Still blocks")[2].partition("served by")[0]


def test_dependencies_that_pin_served_libraries_get_their_newest_release_and_can_be_installed_again(install, tmp_path):
    write_wheel(tmp_path, "studio", "0.1")  # pip would go back to this one
    write_wheel(tmp_path, "studio", "1.1", "gsplat==1.0", "xformers==0.0.22", "flash-attn<3", "inner", "numpy<2")
    fork = "simple_knn @ git+https://example.invalid/simple-knn.git"
    write_wheel(tmp_path, "inner", "1.0", "xformers>=0.0.30", "diff-gaussian-rasterization", "torchvision==0.1", fork)
    for _ in range(2):
        assert added(install, "studio")[0] == {"studio-1.1", "inner-1.0", "gsplat-1.5.3", "ninja-1.0", "numpy-1.26"}


def test_a_projects_own_folder_may_pin_pytorch_and_is_recognised_by_its_metadata(install, tmp_path):
    write_source(tmp_path / "project", "project", "torch==2.1.0", "xformers==0.0.22", "ninja")
    write_source(tmp_path / "renderer", "nvdiffrast", on_build="sys.exit('it is not to be built')")
    assert added(install, "./project\n./renderer")[0] == {"project-1.0", "ninja-1.0"}


def test_extensions_that_cannot_build_are_named_and_do_not_stop_the_others(install, tmp_path):
    write_source(tmp_path / "early", "early", on_metadata="import torch", requires=["torch"])
    write_source(tmp_path / "late", "late", on_build="sys.exit('CUDA_HOME is not set')")
    write_source(tmp_path / "deep", "deep", on_metadata="import torch")
    write_source(tmp_path / "plain", "plain", f"deep @ {(tmp_path / 'deep').as_uri()}", "torch-sparse")
    installed, blocking = added(install, "./early\nninja\n./late\n./plain")
    assert installed == {"ninja-1.0", "plain-1.0"}
    assert [line.split()[0].strip(",") for line in blocking.strip().splitlines()[1:]] == [
        *("./early", "torch-sparse", "deep", "./late")
    ]


@pytest.mark.parametrize("line", ["./broken", "no-such-package"])
def test_any_other_failure_names_its_line_and_changes_nothing(line, install, tmp_path):
    write_source(tmp_path / "broken", "broken", on_metadata="1 / 0")
    done, installed = install(f"numpy\n{line}\nninja")
    assert done.returncode == 1 and f"pip cannot install {line}" in done.stderr and len(installed) == 1


def test_a_lock_file_keeps_its_hashes(install, tmp_path):
    def lock(numpy_hash):
        pins = {"helper-1.0": None, "numpy-1.26": numpy_hash, "torch-2.1.0": None, "xformers-0.0.22": None}
        hashes = {stem: wrong or hash_of(tmp_path / f"{stem}-py3-none-any.whl") for stem, wrong in pins.items()}
        return "--require-hashes\n" + "".join(
            f"{stem.replace('-', '==')} \\\n    --hash=sha256:{digest}\n    # via x\n"
            for stem, digest in hashes.items()
        )

    done, installed = install(lock("0" * 64))
    assert done.returncode == 1 and "HASHES" in done.stderr and len(installed) == 1
    assert added(install, lock(None))[0] == {"helper-1.0", "numpy-1.26", "gsplat-1.5.3", "ninja-1.0"}


def test_an_environment_without_pip_and_a_skipped_library(install, tmp_path):
    next(tmp_path.glob("env/lib/*/site-packages/pip")).unlink()  # as uv makes them
    write_wheel(tmp_path, "xformers", "0.0.33", "torch>=2")
    text = "dependencies:\n  - numpy=1\n  - pip:\n    - xformers\n    - kaolin\n"
    assert added(install, text, file="environment.yml", ANY3D_SKIP="xformers")[0] == {"numpy-1.26", "xformers-0.0.33"}


def test_one_onnxruntime_never_overwrites_another(install, tmp_path):
    for name in ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml"):
        write_wheel(tmp_path, name, "1.0")
    write_wheel(tmp_path, "cutter", "1.0", 'onnxruntime-gpu; extra == "gpu"')
    assert added(install, "cutter[gpu]")[0] == {"cutter-1.0", "onnxruntime-1.0"}
    assert added(install, "onnxruntime-directml")[0] == {"cutter-1.0", "onnxruntime-1.0"}
