"""Carrying out a plan with pip. Requirements reach it in files, and never through a shell.

pip first only resolves. What it would bring is judged like the project's own lines, since a dependency can ask for a
CUDA package too, and the rest is then installed with no further dependencies.
"""

import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from any3d.dropin import originals
from any3d.errors import CommandError
from any3d.installer import packages, pytorch
from any3d.installer.packages import Kind, Verdict
from any3d.installer.plan import Plan

_PLACEHOLDER_VERSION = "9999"


def carry_out(plan: Plan) -> None:
    """Installs, and adds to `plan.dropped` what it finds on the way."""
    if (torch_version := installed_version("torch")) is None:
        raise CommandError("install PyTorch for this machine first: https://pytorch.org/get-started/locally/")
    if importlib.util.find_spec("pip") is None:
        raise CommandError(f"this environment has no pip; add it with '{sys.executable} -m ensurepip'")
    with tempfile.TemporaryDirectory(prefix="any3d-") as path:
        folder = Path(path)
        kept = [f"{name}=={found}" for name in ("torch", *packages.COMPANIONS) if (found := installed_version(name))]
        if plan.requirements:
            _install_requirements(plan, folder, kept)
        for companion in sorted(plan.companions):
            if not installed_version(companion):
                _install_companion(plan, companion, torch_version, _write(folder / "kept.txt", kept))
        if plan.pytorch3d:
            _install_pytorch3d(plan, _write(folder / "pytorch3d.txt", [plan.pytorch3d]))


def installed_version(name: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=name)), None)


def _install_requirements(plan: Plan, folder: Path, kept: list[str]) -> None:
    for name in packages.PLACEHOLDERS:
        _write_placeholder(name, folder)
    count = 0
    while count < len(plan.requirements):  # a replacement has dependencies of its own
        count, pins, additions = len(plan.requirements), [], []
        for item in _resolve(plan, folder, kept):
            name, version = canonicalize_name(item["metadata"]["name"]), item["metadata"]["version"]
            verdict = packages.judge((name,), version)
            if verdict is not None and not item["requested"]:
                plan.drop(f"{name}, a dependency", (name,), version, verdict)
                continue
            pinned = f"{name} @ {_location(item['download_info'])}" if item["is_direct"] else f"{name}=={version}"
            if not item["requested"]:
                additions.append(pinned)
            elif not item["is_direct"]:
                pins.append(pinned)
    wanted = _write(folder / "wanted.txt", [*plan.options, *plan.requirements, *additions])
    if not _pip("--no-deps", "-r", wanted, "-c", _write(folder / "pins.txt", pins)):
        raise CommandError("pip could not install the requirements; its reason is above")


def _resolve(plan: Plan, folder: Path, kept: list[str]) -> list[dict[str, Any]]:
    wanted = _write(folder / "wanted.txt", [*plan.options, *plan.requirements])
    limits, report = _write(folder / "limits.txt", [*kept, *plan.constraints]), folder / "report.json"
    if not _pip("--dry-run", "--report", report, "--find-links", folder, "-r", wanted, "-c", limits):
        raise CommandError(
            f"pip could not resolve the requirements around {', '.join(kept)} (see above), so nothing was changed. "
            "If one package insists on another PyTorch, take it out and install it with 'pip install --no-deps'."
        )
    return json.loads(report.read_text(encoding="utf-8"))["install"]


def _write_placeholder(name: str, folder: Path) -> None:
    """An empty wheel that wins the resolution, so that pip neither builds the real one nor follows its pin of torch."""
    stem = f"{name.replace('-', '_')}-{_PLACEHOLDER_VERSION}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {_PLACEHOLDER_VERSION}\n"
        )
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")


def _location(download: dict[str, Any]) -> str:
    """The URL that gives the very same files again."""
    url = download["url"]
    if vcs := download.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={download['subdirectory']}" if "subdirectory" in download else url


def _install_companion(plan: Plan, name: str, torch_version: str, kept: Path) -> None:
    index = pytorch.index_of(torch_version)
    if index is None or not _pip(name, "-c", kept, *index):
        reason = f"could not be installed; get the one for PyTorch {torch_version} from where that came"
        plan.dropped[name] = Verdict(Kind.BLOCKS, reason)


def _install_pytorch3d(plan: Plan, source: Path) -> None:
    if originals.works("pytorch3d"):
        return
    # Its setup.py imports torch, even when it is told to compile nothing.
    if not _pip("--no-deps", "--no-build-isolation", "-r", source, PYTORCH3D_NO_EXTENSION="1"):
        reason = "its Python layer could not be installed, so only transforms and look_at_view_transform are served"
        plan.dropped["pytorch3d"] = Verdict(Kind.BLOCKS, reason)


def _write(path: Path, lines: list[str]) -> Path:
    path.write_text("\n".join(lines), encoding="utf-8-sig")  # without the mark, pip assumes the locale's encoding
    return path


def _pip(*arguments: str | Path, **variables: str) -> bool:
    sys.stdout.flush()
    command = [sys.executable, "-m", "pip", "install", *map(str, arguments)]
    return not subprocess.run(command, env=os.environ | variables).returncode
