"""Reading pip's requirement files, with the files that they include."""

import os
import re
import shlex
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from any3d.errors import CommandError
from any3d.installer import pip_process
from any3d.runtime import host
from any3d.text import decode_text

_SHORT_OPTIONS = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url", "-f": "--find-links"}
SOURCE_OPTIONS = "--index-url", "--extra-index-url", "--find-links", "--pypi-url"
_INCLUDES = "--requirement", "--constraint"
_OTHER_OPTIONS = "--trusted-host", "--no-binary", "--only-binary", "--use-feature", "--all-releases", "--only-final"
_FLAGS = "--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes"
_OPTIONS = *SOURCE_OPTIONS, *_INCLUDES, *_OTHER_OPTIONS, *_FLAGS
_PYTHON_RANGE = re.compile(r"(?m)^# python(?: on (\w+))?: *([<>=!~].*)")
_EDITABLE = re.compile(r"^(-e\s*|--ed[a-z]*[\s=]+)(?=.)")
_ARCHIVE = re.compile(r"(-\d.*)?\.(whl|zip|tgz|tar(\.\w+)?)$")
_URL = re.compile(r"[\w+.-]+://|git\+|file:")


@dataclass(frozen=True)
class Line:
    origin: str
    text: str
    """As pip is to read it. Variables such as ${TOKEN} stay unexpanded, so that no secret is printed."""


@dataclass(frozen=True)
class Option(Line):
    name: str
    value: str


@dataclass(frozen=True)
class Package(Line):
    names: tuple[str, ...]
    """Its name, if the line gives one, and those that its URL or path suggests."""
    version: str
    """The version specifier, or the URL or path."""
    is_constraint: bool
    extras: frozenset[str] = frozenset()

    @staticmethod
    def of(text: str) -> "Package":
        """For a line of our own, which has no marker."""
        return next(read_package("any3d", text))


@dataclass(frozen=True)
class Remark(Line):
    """Something in a file that is not for pip, and that the user should know of."""

    reason: str


def read_requirements(path: Path) -> list[Line]:
    """The lines that apply to this Python: those whose marker is false are left out."""
    return list(read_lines(str(path), read_text(str(path))))


def python_range(path: Path) -> SpecifierSet:
    """The Pythons for which one of our lists can be installed, from its comments `# python [on SYSTEM]: RANGE`."""
    ranges = _PYTHON_RANGE.findall(read_text(str(path)))
    return SpecifierSet(",".join(text for system, text in ranges if system in ("", host.system_name())))


def read_text(place: str) -> str:
    """`place` is a path, or a URL that a file includes."""
    try:
        if not _URL.match(place):
            return decode_text(Path(place).read_bytes())
        with urllib.request.urlopen(os.path.expandvars(place), timeout=30) as response:
            return decode_text(response.read())
    except (OSError, ValueError) as error:
        problem = "cannot include a URL that does not answer:" if _URL.match(place) else "cannot read"
        raise CommandError(f"{problem} {place}: {getattr(error, 'strerror', None) or error}") from None


def read_lines(place: str, text: str, is_constraint: bool = False, including: Sequence[str] = ()) -> Iterator[Line]:
    """`text` is that of the file at `place`, and `including` are the files that led to it."""
    if (identity := place if _URL.match(place) else os.path.realpath(place)) in including:
        raise CommandError(f"{place} includes itself")
    for origin, line in _logical_lines(place, text):
        if not line.startswith("-") or _EDITABLE.match(line):
            yield from read_package(origin, line, is_constraint)
            continue
        for name, value in _options(origin, line):
            if name in _INCLUDES:
                included = _included(origin, place, value)
                are_constraints = is_constraint or name == "--constraint"
                yield from read_lines(included, read_text(included), are_constraints, [*including, identity])
                continue
            if name == "--find-links" and (beside := Path(place).parent / value).exists():  # as pip does
                value = beside.resolve().as_posix()
            yield Option(origin, f"{name} {shlex.quote(value)}" if value else name, name, value)


def _logical_lines(place: str, text: str) -> Iterator[tuple[str, str]]:
    """Without comments, and with continued lines joined."""
    pending, first = "", 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first = first if pending else number
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            whole, pending = pending.replace("\xa0", " ").strip(), ""
            if "\0" in whole:
                raise CommandError(f"{place}:{first}: not UTF-8 or UTF-16 text; save the file as UTF-8")
            if whole:
                yield f"{place}:{first}", whole


def _options(origin: str, text: str) -> Iterator[tuple[str, str]]:
    try:
        words = iter(shlex.split(text.replace("\\", "/")))  # a backslash here is from a Windows path
    except ValueError as error:
        raise CommandError(f"{origin}: {str(error).lower()} in {text!r}") from None
    for word in words:
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        name = _SHORT_OPTIONS.get(name, name)
        # pip takes the start of a name, if only one option begins so.
        matches = [name] if name in _OPTIONS else [option for option in _OPTIONS if option.startswith(name)]
        if len(matches) != 1:
            if not pip_process.accepts_line(rest := shlex.join([word, *words])):  # a later pip may have more options
                raise CommandError(f"{origin}: {word!r} is not an option that pip takes in a requirement file")
            yield rest, ""
        elif matches[0] in _FLAGS or (value := value or next(words, "")):
            yield matches[0], value
        else:
            raise CommandError(f"{origin}: {matches[0]} needs a value")


def _included(origin: str, parent: str, value: str) -> str:
    if _URL.match(value) or _URL.match(parent):
        return urljoin(parent, value)
    path = Path(parent).parent / os.path.expandvars(value)
    if not path.exists():
        raise CommandError(f"{origin}: includes {path}, which does not exist")
    return str(path)


def read_package(origin: str, text: str, is_constraint: bool = False) -> Iterator[Package]:
    """The package that a line names, or nothing if the line's marker is false."""
    wanted = re.split(r"\s+--?[a-zA-Z]", _EDITABLE.sub("", text))[0]  # options for this line may follow
    try:
        if _is_location(wanted):
            version, _, condition = wanted.partition("; " if _URL.match(wanted) else ";")
            names, marker = suggested_names(version.strip()), Marker(condition) if condition else None
            extras = set(re.findall(r"[\w.-]+", "".join(re.findall(r"\[([^]]*)\]", version)[-1:])))
        else:
            requirement = Requirement(wanted)
            names, marker, extras = names_of(requirement), requirement.marker, requirement.extras
            version = requirement.url or str(requirement.specifier)
    except (InvalidRequirement, InvalidMarker, ValueError) as error:
        raise CommandError(f"{origin}: cannot read {text!r}: {str(error).splitlines()[0]}") from None
    if marker is None or marker.evaluate():
        yield Package(origin, text, names, version.strip(), is_constraint, frozenset(extras))


def names_of(requirement: Requirement) -> tuple[str, ...]:
    """Its own name, and then those of its URL, which tell a fork from its original."""
    return canonicalize_name(requirement.name), *(suggested_names(requirement.url) if requirement.url else ())


def _is_location(wanted: str) -> bool:
    """Whether it is a bare URL or path. `name @ URL` is neither."""
    head = re.split(r"[@;]", wanted)[0].strip()
    return bool(
        _URL.match(wanted) or head.startswith((".", "${")) or re.search(r"[/\\]", head) or _ARCHIVE.search(head)
    )


def suggested_names(location: str) -> tuple[str, ...]:
    """The canonical names that a URL or path suggests, with the most specific first."""
    parts = urlsplit(location.replace("\\", "/"))
    fragment = parse_qs(parts.fragment)
    eggs = [re.split(r"[\[=<>]", egg)[0] for egg in fragment.get("egg", [])]
    path = re.split(r"/archive/|/tarball/|/zipball/", unquote(parts.path))[0]
    if "+" in parts.scheme:
        path = path.partition("@")[0]  # the revision follows, and may have slashes
    # A folder named torch, as in "#subdirectory=bindings/torch", holds bindings and not PyTorch.
    folders = [folder for folder in fragment.get("subdirectory", []) if not re.search(r"\btorch/?$", folder)]
    # A package in a folder of a repository is not that repository's own, unless it is its bindings.
    tails = (re.sub(r"\[.*", "", name).rstrip("/").rpartition("/")[2] for name in folders or [path])
    return tuple(map(canonicalize_name, [*eggs, *(_ARCHIVE.sub("", tail).removesuffix(".git") for tail in tails)]))
