"""What becomes of each line of a project's requirements."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from any3d.dropin.libraries import LIBRARIES, chosen_names
from any3d.installer import packages, sources
from any3d.installer.packages import Kind, Verdict
from any3d.installer.requirement_files import SOURCE_OPTIONS, Line, Option, Package, Remark
from any3d.runtime.torch_build import installed_build

LISTS = {path.stem: path for path in sorted(Path(__file__).with_name("lists").glob("*.txt"))}
"""Our own requirement files, by the name that `any3d install` takes."""

_CUDA_SOURCE = Verdict(Kind.UNNEEDED, "a source of builds for CUDA, or for another PyTorch")
_NERFACC = "it imports, but its kernels for neural fields need CUDA's compiler"
# The oldest release that has wheels for each Python. Projects often pin an older one.
_OLDEST_NUMPY = {(3, 10): "1.21.2", (3, 11): "1.23.2", (3, 12): "1.26.0", (3, 13): "2.1.0", (3, 14): "2.3.2"}


@dataclass
class Plan:
    options: list[str] = field(default_factory=list)
    wanted: list[Package] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    companions: set[str] = field(default_factory=set)
    """Those of `packages.COMPANIONS` that are wanted."""
    layers: dict[str, str] = field(default_factory=dict)
    """The Python layers that must be built from their source, as the source by the library's name."""
    dropped: dict[str, Verdict] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Lines that go to pip, and that it is not expected to be able to install."""
    notes: dict[str, str] = field(default_factory=dict)
    extensions: dict[str, packages.Extension] = field(default_factory=dict)
    """The known extensions among `dropped`."""
    has_pyg_wheels: bool = False

    @property
    def requirements(self) -> list[str]:
        return [line.text for line in self.wanted]

    @property
    def pytorch3d(self) -> str | None:
        return self.layers.get("pytorch3d")

    def judge(self, names: tuple[str, ...], version: str) -> Verdict | None:
        """Why a line or a dependency is left out, or None if it is to be installed."""
        library = packages.library_named(names)
        if library is not None and library.keeps == f"{library.distributions[0]}{version}":
            return None
        if self.has_pyg_wheels and packages.extension_named(names) is packages.PYG and "/" not in version:
            return None
        return packages.judge(names, version) or sources.judge_folder(version)

    def drop(self, text: str, names: tuple[str, ...], version: str, verdict: Verdict) -> None:
        """Leaves a package out, and adds whatever takes its place."""
        self.dropped[text] = verdict
        self.companions |= {*names} & {*packages.COMPANIONS}
        if extension := packages.extension_named(names):
            self.extensions[text] = extension
        library = packages.library_named(names) if verdict.kind is Kind.SERVED else None
        if library is not None and "://" in library.keeps:
            self.layers[library.name] = (
                version if version.startswith("git+") else self.layers.get(library.name, library.keeps)
            )
            self._require(*library.needs)
        elif library is not None and library.keeps:
            self._require(library.keeps)
        elif (other := packages.replacement(names, version)) and packages.judge((other,), "") is None:
            self._require(other)

    def _require(self, *texts: str) -> None:
        for line in map(Package.of, texts):
            if line.text not in map(without_hashes, self.requirements):
                self._want(line)

    def add(self, line: Line) -> None:
        if isinstance(line, Remark):
            self.notes[line.text] = line.reason
        elif isinstance(line, Option):
            self._add_option(line)
        elif isinstance(line, Package):
            self._add_package(line)

    def _add_option(self, line: Option) -> None:
        is_pyg = packages.offers_pyg_for_this_pytorch(line.value)
        self.has_pyg_wheels |= is_pyg
        # An original that the user keeps may be on such an index alone.
        keeps_originals = bool(installed_build().cuda) and len(chosen_names()) < len(LIBRARIES)
        if line.name in SOURCE_OPTIONS and packages.offers_cuda_builds(line.value) and not (is_pyg or keeps_originals):
            self.dropped[line.text] = _CUDA_SOURCE
        else:
            self.options.append(line.text)

    def _add_package(self, line: Package) -> None:
        verdict = self.judge(line.names, line.version)
        if line.is_constraint:  # it asks for nothing, so nothing takes its place
            self.constraints += [] if verdict else [without_hashes(line.text)]
        elif verdict:
            self.drop(without_hashes(line.text), line.names, line.version, verdict)
        else:
            self._want(line)

    def _want(self, line: Package) -> None:
        self.wanted.append(line)
        text = without_hashes(line.text)
        if "nerfacc" in line.names and not installed_build().cuda:
            self.notes[text] = _NERFACC
        if "rembg" in line.names and "gpu" in line.extras and (verdict := packages.judge(("onnxruntime-gpu",), "")):
            self.drop("onnxruntime-gpu, a dependency of rembg", ("onnxruntime-gpu",), "", verdict)
        if doubt := _doubt(line):
            self.doubts[text] = doubt


def _doubt(line: Package) -> str | None:
    """Why an exact pin cannot be had for this Python, for the packages of which that is known without an index."""
    if not (pin := re.fullmatch(r"==(\d+(\.\d+)*)", line.version)):
        return None
    oldest, python = _OLDEST_NUMPY.get(sys.version_info[:2]), "Python {}.{}".format(*sys.version_info)
    if "numpy" in line.names and oldest and Version(pin[1]) < Version(oldest):
        return f"it has no wheel for {python}, whose first numpy is {oldest}; use an older Python, or lift the pin"
    if "bpy" in line.names and Version(pin[1]) <= Version("4.0") and sys.version_info[:2] != (3, 10):
        return f"this release of Blender is for Python 3.10 alone, and this is {python}"
    return None


def make_plan(lines: Iterable[Line]) -> Plan:
    plan = Plan()
    for line in sorted(lines, key=lambda line: not isinstance(line, Option)):  # an option holds for the whole file
        plan.add(line)
    return plan


def without_hashes(text: str) -> str:
    return re.sub(r"\s*--hash[= ]\s*\S+", "", text).strip()
