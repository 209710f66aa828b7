"""Carrying out a plan with pip.

`survey.py` first finds the dependencies that are to be left out. pip then only resolves, around the installed PyTorch.
What it chose is installed with no further dependencies: the wheels together, and each package that must be built by
itself, so that one extension's failure does not stop the others.
"""

import json
import tempfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from any3d.dropin.finder import is_left_alone
from any3d.dropin.libraries import LIBRARIES, chosen_names
from any3d.errors import CommandError
from any3d.installer import packages, pip_process, pytorch, sources
from any3d.installer.packages import Kind, Verdict, installed_version
from any3d.installer.pip_process import write_lines
from any3d.installer.plan import Plan
from any3d.installer.requirement_files import Package
from any3d.installer.survey import Candidate, Survey, cannot_build, write_wheel

_PLACEHOLDER_VERSION = "9999"


def carry_out(plan: Plan) -> None:
    """Installs, and adds to `plan.dropped` what it finds on the way."""
    if (torch_version := installed_version("torch")) is None:
        raise CommandError(f"install PyTorch for this machine first: {pytorch.PYTORCH_PAGE}")
    plan.options = [option for option in plan.options if option != "--require-hashes"]  # lines with hashes keep them
    with tempfile.TemporaryDirectory(prefix="any3d-") as path:
        folder = Path(path)
        kept = [f"{name}=={found}" for name in ("torch", *packages.COMPANIONS) if (found := installed_version(name))]
        if plan.wanted:
            _install_requirements(plan, folder, kept)
        for companion in sorted(plan.companions):
            if not installed_version(companion):
                _install_companion(plan, companion, torch_version, write_lines(folder / "kept.txt", kept))
        for name, source in plan.layers.items():
            _install_layer(plan, name, write_lines(folder / "layer.txt", [sources.without_git(source)]))


def _install_requirements(plan: Plan, folder: Path, kept: list[str]) -> None:
    # A build that asks for PyTorch gets this empty one. pip would download gigabytes, and compile for the wrong build.
    (for_builds := folder / "for-builds").mkdir()
    write_wheel(for_builds, "torch", _PLACEHOLDER_VERSION)
    limits = write_lines(folder / "constraints.txt", plan.constraints)
    survey = Survey(plan, folder, ["--find-links", for_builds, "-c", limits])
    count = -1
    while count < len(plan.wanted):  # what replaces a package has dependencies of its own
        survey.walk()
        count, chosen = len(plan.wanted), _resolve(plan, survey, folder, kept)

    lines = {candidate.name: line for line, candidate in survey.lines.items()}
    wheels: dict[bool, list[str]] = {True: [], False: []}  # pip wants hashes on all lines of a call, or on none
    builds: list[str] = []
    for candidate in chosen:
        text = _line_for(candidate, lines.get(candidate.name))
        (wheels["--hash" in text] if candidate.is_wheel else builds).append(text)
    for texts in [*filter(None, wheels.values()), *([text] for text in builds)]:
        file = write_lines(folder / "wanted.txt", [*plan.options, *texts])
        outcome = pip_process.install("--no-deps", "--find-links", for_builds, "-r", file)
        if not outcome.ok and texts[0] in builds and (verdict := cannot_build(outcome.log)):
            plan.dropped[texts[0]] = verdict
        elif not outcome.ok:
            raise CommandError(f"pip could not install {texts[0] if len(texts) == 1 else 'the wheels'}; see above")


def _line_for(candidate: Candidate, line: Package | None) -> str:
    """A project's own line is kept where it says more than a version: a place, hashes or options for the build."""
    if line is not None and (candidate.location or " -" in line.text):
        return sources.without_git(line.text)
    return candidate.pin


def _resolve(plan: Plan, survey: Survey, folder: Path, kept: list[str]) -> list[Candidate]:
    """What is to be installed."""
    links = Path(tempfile.mkdtemp(dir=folder))
    # These catch the plain dependencies of an older release, to which pip may go back and which was not surveyed.
    served = [
        name for chosen in chosen_names() if not LIBRARIES[chosen].keeps for name in LIBRARIES[chosen].distributions
    ]
    for name in (*served, "bitsandbytes", "triton", *packages.COMPANIONS):
        write_wheel(links, name, _PLACEHOLDER_VERSION)
    stand_ins = {each.name: each for each in survey.candidates.values() if _write_stand_in(each, survey, links)}
    # pip prefers what is installed to a stand-in, and a URL names its release.
    forced = [each for each in stand_ins.values() if each.is_installed or each.location]
    limits = [*kept, *plan.constraints, *(f"{each.name}=={each.stand_in_version}" for each in forced)]
    texts = [
        f"{each.name}[{','.join(sorted(line.extras))}]{'' if each.location else line.version}"
        for line, each in survey.lines.items()
    ]
    if not texts:
        return []
    wanted, report = write_lines(folder / "wanted.txt", [*plan.options, *texts]), folder / "report.json"
    files = "--report", report, "--find-links", links, "-r", wanted, "-c", write_lines(folder / "limits.txt", limits)
    print("resolving", flush=True)
    if not (outcome := pip_process.install("--dry-run", *files, quiet=True)).ok:
        raise CommandError(
            f"pip could not resolve the requirements around {', '.join(kept)}, so nothing was changed. If one package "
            "insists on another PyTorch, take it out and install it with 'pip install --no-deps'.\n"
            + outcome.log.strip()
        )
    chosen = []
    for candidate in map(Candidate.reported, json.loads(report.read_text(encoding="utf-8"))["install"]):
        if (real := stand_ins.get(candidate.name)) and candidate.version == real.stand_in_version:
            candidate = real
        verdict = plan.judge((candidate.name,), f"=={candidate.version}")
        if verdict and candidate not in survey.lines.values():
            plan.drop(f"{candidate.name}, a dependency", (candidate.name,), candidate.version, verdict)
        elif not candidate.is_installed:
            chosen.append(candidate)
    return chosen


def _write_stand_in(candidate: Candidate, survey: Survey, folder: Path) -> bool:
    """Whether the package needs one. A source always gets one, which saves fetching and building it once more."""
    needs = [Requirement(str(need)) for need in candidate.needs if survey.verdict(candidate, need) is None]
    for need in needs:
        if (known := survey.candidates.get(canonicalize_name(need.name))) and known.location:
            need.url = None  # that package has a stand-in too, which a URL would pass by
    if is_needed := bool(candidate.location) or list(map(str, needs)) != list(map(str, candidate.needs)):
        write_wheel(folder, candidate.name, candidate.stand_in_version, needs)
    return is_needed


def _install_companion(plan: Plan, name: str, torch_version: str, kept: Path) -> None:
    index = pytorch.index_of(torch_version)
    if index is None or not pip_process.install(name, "-c", kept, *index).ok:
        reason = f"could not be installed; get the one for PyTorch {torch_version} from where that came"
        plan.dropped[name] = Verdict(Kind.BLOCKS, reason)


def _install_layer(plan: Plan, name: str, source: Path) -> None:
    library = LIBRARIES[name]
    if is_left_alone(library):
        return
    # Its setup.py imports torch, even when it is told to compile nothing.
    if not pip_process.install("--no-deps", "--no-build-isolation", "-r", source, variables=library.build_variables).ok:
        plan.dropped[name] = Verdict(Kind.BLOCKS, "its Python layer could not be installed, so little of it is served")
