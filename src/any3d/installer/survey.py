"""Finding out what the requirements depend on, before pip resolves them.

pip cannot be told to ignore a dependency. Left to itself, it would honour one package's pin of xformers and another's
URL of a CUDA extension, or quietly fall back to an ancient release that has neither. So the dependencies are first
walked here, one level at a time, with pip only reading metadata. A package that asks for something that we leave out
then gets a stand-in: an empty wheel with the rest of its dependencies, whose version is just above its own.
"""

import importlib.metadata
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from any3d.errors import CommandError
from any3d.installer import pip_process, sources
from any3d.installer.packages import Kind, Verdict, installed_version
from any3d.installer.plan import Plan, without_hashes
from any3d.installer.requirement_files import Package, names_of

_MARK = "any3d"
_NEEDS_PYTORCH_OR_CUDA = re.compile(
    r"(?<=No module named ')torch|CUDA_HOME|CUDA_PATH|\bnvcc\b|CUDAToolkit|CUDA (compiler|toolkit)|CMAKE_CUDA|FindTorch"
    r"|TorchConfig|cuda_runtime|cuda\.h|CUDAExtension",
    re.IGNORECASE,
)


@dataclass
class Candidate:
    """One release of one package, as pip's report or the environment describes it."""

    name: str
    version: str
    needs: list[Requirement]
    location: str | None
    """Its URL, if it was asked for by URL or path."""
    is_wheel: bool
    is_installed: bool = False

    @staticmethod
    def reported(item: dict[str, Any]) -> "Candidate":
        about, download = item["metadata"], item["download_info"]
        location = _location(download) if item["is_direct"] else None
        needs = _requirements(about.get("requires_dist", []))
        is_wheel = download["url"].endswith(".whl")
        return Candidate(canonicalize_name(about["name"]), about["version"], needs, location, is_wheel)

    @property
    def stand_in_version(self) -> str:
        """It comes after the real one in pip's order, and meets the same pins."""
        return f"{self.version}{'.' if '+' in self.version else '+'}{_MARK}"

    @property
    def pin(self) -> str:
        return f"{self.name} @ {self.location}" if self.location else f"{self.name}=={self.version}"


def cannot_build(log: str) -> Verdict | None:
    """The verdict on a package whose build failed with this log, if it is an extension that needs PyTorch or CUDA."""
    cause = _NEEDS_PYTORCH_OR_CUDA.search(log)
    return Verdict(Kind.BLOCKS, f"its build failed, and asks for {cause[0]}; {sources.BUILD_IT}") if cause else None


def write_wheel(folder: Path, name: str, version: str, needs: Iterable[Requirement] = ()) -> None:
    """A wheel that has nothing but its metadata."""
    stem = f"{name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    extras = {extra for need in needs for extra in re.findall(r'extra == "([^"]+)"', str(need.marker))}
    lines += [*(f"Provides-Extra: {extra}" for extra in extras), *(f"Requires-Dist: {need}" for need in needs)]
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")


class Survey:
    """`walk` fills `candidates` and `lines`, and adds to the plan what it leaves out."""

    def __init__(self, plan: Plan, folder: Path, pip_options: list[str | Path]) -> None:
        self.candidates: dict[str, Candidate] = {}
        self.lines: dict[Package, Candidate] = {}
        """What each line of the plan turned out to be."""
        self.unbuildable: set[str] = set()
        self._plan, self._folder, self._pip_options = plan, folder, pip_options
        self._asked: set[str] = set()
        self._followed: set[tuple[str, str, str]] = set()

    def walk(self) -> None:
        pending: list[Requirement] = []
        # A package that is left out may be replaced by one with dependencies of its own.
        while (lines := [line for line in self._plan.wanted if line not in self.lines]) or pending:
            if lines:
                pending += self._read_lines(lines)
            else:
                pending = self._read_dependencies(pending)

    def verdict(self, parent: Candidate, need: Requirement) -> Verdict | None:
        """Why a dependency is left out, or None."""
        names = names_of(need)
        if names[0] in self.unbuildable:
            return Verdict(Kind.BLOCKS, "")
        # The pin of a release on an index stands, since it may be compiled for that PyTorch, and another release fit.
        if names[0] == "torch" and parent.location is None and not parent.is_installed:
            return None
        return self._plan.judge(names, need.url or str(need.specifier))

    def _read_lines(self, lines: list[Package]) -> list[Requirement]:
        needs: list[Requirement] = []
        found = self._look_up([sources.without_git(without_hashes(line.text)) for line in lines], are_lines=True)
        for line, candidate in zip(lines, found, strict=True):
            # A URL may hide the name of something that we leave out.
            verdict = candidate if isinstance(candidate, Verdict) else None
            if isinstance(candidate, Candidate) and candidate.name not in line.names:
                verdict = self._plan.judge((candidate.name,), line.version)
            if verdict:
                self._plan.wanted.remove(line)
                names = (candidate.name,) if isinstance(candidate, Candidate) else line.names
                self.unbuildable.update(names if verdict.kind is Kind.BLOCKS else ())
                self._plan.drop(without_hashes(line.text), names, line.version, verdict)
            elif isinstance(candidate, Candidate):
                self.lines[line] = self.candidates[candidate.name] = candidate
                needs += self._follow(candidate, line.extras)
        return needs

    def _read_dependencies(self, needs: list[Requirement]) -> list[Requirement]:
        further: list[Requirement] = []
        unknown: dict[str, list[Requirement]] = {}
        for need in needs:
            name: str = canonicalize_name(need.name)
            if (known := self.candidates.get(name)) and self._suits(known, need):
                further += self._follow(known, need.extras)
            elif f"{name}{need.specifier}{need.url}" not in self._asked:
                self._asked.add(f"{name}{need.specifier}{need.url}")
                unknown.setdefault(name, []).append(need)
        texts = [_joined(name, group) for name, group in unknown.items()]
        for (name, group), candidate in zip(unknown.items(), self._look_up(texts), strict=True):
            if isinstance(candidate, Verdict):
                self.unbuildable.add(name)
                self._plan.dropped[f"{name}, a dependency"] = candidate
            elif candidate is not None:
                self.candidates[name] = candidate
                further += self._follow(candidate, {extra for need in group for extra in need.extras})
        return further

    def _suits(self, known: Candidate, need: Requirement) -> bool:
        """A line's own URL or pin is final, and a conflict with it is for pip's resolver to report."""
        if known.location or need.url:
            return bool(known.location)
        return need.specifier.contains(known.version, prereleases=True)

    def _follow(self, parent: Candidate, extras: Iterable[str]) -> Iterator[Requirement]:
        """The dependencies that these extras add, less those that are left out."""
        for extra in ("", *extras):
            if (key := (parent.name, parent.version, extra)) in self._followed:
                continue
            self._followed.add(key)
            for need in parent.needs:
                if need.marker is not None and not need.marker.evaluate({"extra": extra}):
                    continue
                names, verdict = names_of(need), self.verdict(parent, need)
                if verdict is None and names[0] != "torch":
                    yield need
                elif verdict is not None and names[0] not in (*self.unbuildable, "torch"):
                    self._plan.drop(f"{names[0]}, a dependency", names, need.url or str(need.specifier), verdict)

    def _look_up(self, texts: list[str], are_lines: bool = False) -> list[Candidate | Verdict | None]:
        """For each requirement, what pip would take. None where it finds nothing, which its resolver may get round."""
        found: dict[str, Candidate | Verdict | None] = {text: _installed(text) for text in texts}
        missing = [text for text, candidate in found.items() if candidate is None]
        named = [text for text in missing if _name(text) and "://" not in text]
        # Each source is read by itself: it is slow to fetch, may fail to build, and need not have the name it suggests.
        for group in filter(None, [named, *([text] for text in missing if text not in named)]):
            found |= self._ask_pip(group, are_lines)
        return [found[text] for text in texts]

    def _ask_pip(self, texts: list[str], are_lines: bool) -> dict[str, Candidate | Verdict | None]:
        """Where pip fails, halving the list finds the requirement at fault."""
        print(f"reading the metadata of {', '.join(texts)}", flush=True)
        wanted = pip_process.write_lines(self._folder / "survey.txt", [*self._plan.options, *texts])
        report = self._folder / "survey.json"
        reading = "--dry-run", "--no-deps", "--ignore-installed", "--report", report
        outcome = pip_process.install(*reading, "-r", wanted, *self._pip_options, quiet=True)
        if outcome.ok:
            found = [Candidate.reported(item) for item in json.loads(report.read_text(encoding="utf-8"))["install"]]
            by_name = {candidate.name: candidate for candidate in found}
            return {text: by_name.get(_name(text) or "", found[0]) for text in texts}
        if len(texts) > 1:
            half = len(texts) // 2
            return self._ask_pip(texts[:half], are_lines) | self._ask_pip(texts[half:], are_lines)
        verdict = cannot_build(outcome.log)
        if verdict is None and are_lines:
            raise CommandError(
                f"pip cannot install {texts[0]}, so nothing was changed. It says:\n{outcome.log.strip()}"
            )
        return {texts[0]: verdict}


def _joined(name: str, needs: list[Requirement]) -> str:
    for need in needs:
        if need.url:
            return sources.without_git(f"{name} @ {need.url}")
    return f"{name}{SpecifierSet(','.join(str(need.specifier) for need in needs))}"


def _name(text: str) -> str | None:
    return next((canonicalize_name(each.name) for each in _requirements([text])), None)


def _installed(text: str) -> Candidate | None:
    """The installed release, if pip would be content with it."""
    for wanted in _requirements([text]):
        version = None if wanted.url else installed_version(wanted.name)
        if version is not None and wanted.specifier.contains(version, prereleases=True):
            needs = _requirements(importlib.metadata.requires(wanted.name) or [])
            return Candidate(canonicalize_name(wanted.name), version, needs, None, True, is_installed=True)
    return None


def _requirements(texts: Iterable[str]) -> list[Requirement]:
    """Those that are well formed. What pip makes of the others is its own affair."""
    found = []
    for text in texts:
        try:
            found.append(Requirement(text))
        except InvalidRequirement:
            continue
    return found


def _location(download: dict[str, Any]) -> str:
    """The URL that gives the very same files again."""
    url = download["url"]
    if vcs := download.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={download['subdirectory']}" if "subdirectory" in download else url
