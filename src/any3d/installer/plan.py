"""What becomes of each line of a project's requirements."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from any3d.dropin.libraries import LIBRARIES
from any3d.installer import packages
from any3d.installer.packages import Kind, Verdict
from any3d.installer.requirement_files import SOURCE_OPTIONS, Option, Package

LISTS = {path.stem: path for path in sorted(Path(__file__).with_name("lists").glob("*.txt"))}
"""Our own requirement files, by the name that `any3d install` takes."""

_PYTORCH3D_SOURCE = "git+https://github.com/facebookresearch/pytorch3d.git@v0.7.9"
_PYTORCH3D_NEEDS = "iopath", "setuptools", "wheel"
_CUDA_SOURCE = Verdict(Kind.UNNEEDED, "a source of CUDA or PyTorch builds")


@dataclass
class Plan:
    options: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    companions: set[str] = field(default_factory=set)
    """Those of `packages.COMPANIONS` that are wanted."""
    pytorch3d: str | None = None
    """Where its Python layer comes from, if it is wanted."""
    dropped: dict[str, Verdict] = field(default_factory=dict)

    def drop(self, text: str, names: tuple[str, ...], version: str, verdict: Verdict) -> None:
        """Leaves a package out, and adds whatever takes its place."""
        self.dropped[text] = verdict
        self.companions |= {*names} & {*packages.COMPANIONS}
        if verdict is packages.GSPLAT:
            self._require(f"gsplat=={LIBRARIES['gsplat'].version}")
        if verdict is packages.PYTORCH3D:
            self.pytorch3d = version if version.startswith("git+") else self.pytorch3d or _PYTORCH3D_SOURCE
            self._require(*_PYTORCH3D_NEEDS)

    def _require(self, *lines: str) -> None:
        self.requirements += [line for line in lines if line not in self.requirements]

    def add(self, line: Option | Package) -> None:
        if isinstance(line, Option):
            if line.name in SOURCE_OPTIONS and packages.offers_cuda_builds(line.value):
                self.dropped[line.text] = _CUDA_SOURCE
            else:
                self.options.append(line.text)
            return
        verdict = packages.judge(line.names, line.version)
        if verdict is None or (verdict is packages.GSPLAT and line.version == f"=={LIBRARIES['gsplat'].version}"):
            (self.constraints if line.is_constraint else self.requirements).append(line.text)
        elif not line.is_constraint:  # a constraint asks for nothing, so nothing takes its place
            self.drop(without_hashes(line.text), line.names, line.version, verdict)


def make_plan(lines: Iterable[Option | Package]) -> Plan:
    plan = Plan()
    for line in lines:
        plan.add(line)
    return plan


def without_hashes(text: str) -> str:
    return text.partition("--hash")[0].strip()
