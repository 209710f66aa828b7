"""Compiling a copy of the tree, every source for every target side by side."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from any3d.errors import ToolchainError
from any3d.port.check import commands, renaming
from any3d.port.check.hipcc import ENVIRONMENT
from any3d.port.check.recipes import Recipe, recipes_of
from any3d.port.check.results import HOST, Compiled
from any3d.port.check.values import ROOT
from any3d.port.porter import progress
from any3d.port.rules.flags import nvcc_only

_MOST_JOBS = 8  # a source that includes PyTorch's headers takes about 2 GB
_SYNTAX_ONLY = "-fsyntax-only", "-fmax-errors=20"  # g++ can go on for minutes after a fault in a header
_GPU_HEADER = re.compile(rb"(c10|ATen|ATen/native)/(cuda|hip)/|TH[CH]/")


class Request(NamedTuple):
    hipcc: Path
    root: Path
    files: Mapping[str, bytes]
    archs: Sequence[str]
    include_dirs: Sequence[str]
    defines: Sequence[str]


class _Job(NamedTuple):
    path: str
    arch: str
    command: list[str]
    tree: Path


def compile_all(request: Request) -> list[Compiled]:
    with tempfile.TemporaryDirectory(prefix="any3d-check-") as name:
        folder = Path(name).resolve()
        needs_headers = any(map(_GPU_HEADER.search, request.files.values()))
        headers = renaming.make_missing_headers(folder / "torch") if needs_headers else []
        recipes = enumerate(recipes_of(request.files))
        jobs = [job for i, recipe in recipes for job in _jobs(request, recipe, folder / f"{i}/tree", headers)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_JOBS)) as pool:
            results = pool.map(lambda job: job if isinstance(job, Compiled) else _run(job), jobs)
            return list(progress(results, "compiling", len(jobs)))


def _jobs(request: Request, recipe: Recipe, tree: Path, headers: list[str]) -> Iterator[_Job | Compiled]:
    """What fails before any compiler starts is a result already."""
    script, sources = recipe.script or ".", [source for source in recipe.sources if source in request.files]
    for source in sorted(set(recipe.sources) - set(sources)):
        yield Compiled(source, HOST, False, f"{script} names this source, but the tree has no such file")
    if refused := nvcc_only(recipe.device_flags):
        yield Compiled(script, HOST, False, f"hipcc does not know the flags {' '.join(refused)}")
    _write(request.files, tree)
    include_dirs = [_place(folder, recipe, tree) for folder in recipe.include_dirs]
    include_dirs += [_users_folder(folder, request.root, tree) for folder in request.include_dirs]
    try:
        renamed = renaming.rename_sources(recipe, tree, sources, include_dirs)
    except Exception as error:  # it has no error of its own for text that it cannot follow
        yield Compiled(script, HOST, False, f"PyTorch's hipify fails: {error!r}")
        return
    common = commands.common_flags(recipe, request.hipcc, include_dirs + headers)
    for number, (source, path) in enumerate(renamed.items()):
        is_device_code = source.endswith((".cu", ".hip"))
        own = commands.harmless(recipe.device_flags if is_device_code else recipe.host_flags)
        flags = common + [f"-I{_place(flag[2:], recipe, tree)}" if flag[:2] == "-I" else flag for flag in own]
        flags += [f"-D{define}" for define in request.defines]
        for turn, arch in enumerate([*request.archs, HOST] if is_device_code else []):
            target, stem = request.archs[0] if arch == HOST else arch, tree.with_name(f"{number}-{turn}")
            yield _Job(
                source, arch, commands.hipcc_command(request.hipcc, flags, path, target, arch == HOST, stem), tree
            )
        if not is_device_code:
            yield _Job(source, HOST, [*_host_compiler(), *flags, *_SYNTAX_ONLY, path], tree)


def _host_compiler() -> list[str]:
    if not (command := commands.host_compiler()):
        raise ToolchainError("there is no C++ compiler for the host code. Install g++, or set CXX")
    return command


def _write(files: Mapping[str, bytes], tree: Path) -> None:
    for path, data in files.items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_bytes(data)


def _place(path: str, recipe: Recipe, tree: Path) -> str:
    """Where a path that the script gives is in the copy."""
    return os.path.normpath(tree / recipe.folder / path.replace(ROOT, str(tree)))


def _users_folder(folder: str, root: Path, tree: Path) -> str:
    """One within the tree stands for its ported copy."""
    path = (root / folder).resolve()
    return str(tree / path.relative_to(root.resolve()) if path.is_relative_to(root.resolve()) else path)


def _run(job: _Job) -> Compiled:
    run = subprocess.run(
        job.command, cwd=job.tree.parent, env=os.environ | ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    lines = run.stdout.decode(errors="replace").replace(f"{job.tree}{os.sep}", "").splitlines()
    log = "\n".join(line for line in lines if not line.startswith("failed to execute:"))
    return Compiled(job.path, job.arch, run.returncode == 0, log)
