"""Reading pip's requirement files, with the files that they include."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from any3d.errors import CommandError

_SHORT_OPTIONS = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url"}
_SHORT_OPTIONS |= {"-f": "--find-links"}
SOURCE_OPTIONS = "--index-url", "--extra-index-url", "--find-links"
_OTHER_OPTIONS = "--trusted-host", "--no-binary", "--only-binary", "--use-feature"
_FLAGS = "--no-index", "--pre", "--prefer-binary", "--require-hashes"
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
    """Its name, or for a URL or path that gives none, those that it suggests, with the most specific first."""
    version: str
    """The version specifier, or the URL or path."""
    is_constraint: bool


def read_requirements(path: Path) -> list[Option | Package]:
    """The lines that apply to this Python: those whose marker is false are left out."""
    return list(_read(path, False, []))


def _read(path: Path, is_constraint: bool, including: list[Path]) -> Iterator[Option | Package]:
    if path.resolve() in including:
        raise CommandError(f"{path} includes itself")
    for origin, text in _logical_lines(path):
        if not text.startswith("-"):
            yield from _package(origin, text, text, is_constraint)
        elif editable := re.match(r"(-e\s*|--editable[\s=]+)(.+)", text):
            yield from _package(origin, text, editable[2], is_constraint)
        else:
            for name, value in _options(origin, text):
                if name in ("--requirement", "--constraint"):
                    included = _included(origin, path, value)
                    yield from _read(included, is_constraint or name == "--constraint", [*including, path.resolve()])
                    continue
                if name == "--find-links" and (path.parent / value).exists():  # as pip does
                    value = str((path.parent / value).resolve())
                yield Option(origin, f"{name} {shlex.quote(value)}" if value else name, name, value)


def _logical_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Without comments, and with continued lines joined."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    # UTF-8, -16 or -32. Bytes of any other encoding do no harm in a comment.
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()
    pending, first = "", 0
    for number, line in enumerate([*lines, ""], 1):
        first = first if pending else number
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            text, pending = pending.replace("\xa0", " ").strip(), ""
            if "\ufffd" in text or "\0" in text:
                raise CommandError(f"{path}:{first}: not UTF-8 or UTF-16 text; save the file as UTF-8")
            if text:
                yield f"{path}:{first}", text


def _options(origin: str, text: str) -> Iterator[tuple[str, str]]:
    try:
        words = iter(shlex.split(text.replace("\\", "/")))  # a backslash here is from a Windows path
    except ValueError as error:
        raise CommandError(f"{origin}: {str(error).lower()} in {text!r}") from None
    for word in words:
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        name = _SHORT_OPTIONS.get(name, name)
        if name not in (*_FLAGS, *SOURCE_OPTIONS, *_OTHER_OPTIONS, "--requirement", "--constraint"):
            raise CommandError(f"{origin}: {word!r} is not an option that pip takes in a requirement file")
        if name not in _FLAGS and not (value := value or next(words, "")):
            raise CommandError(f"{origin}: {name} needs a value")
        yield name, value


def _included(origin: str, parent: Path, value: str) -> Path:
    if _URL.match(value):
        raise CommandError(f"{origin}: cannot include a URL; download {value} and include that file")
    path = parent.parent / os.path.expandvars(value)
    if not path.exists():
        raise CommandError(f"{origin}: includes {path}, which does not exist")
    return path


def _package(origin: str, text: str, wanted: str, is_constraint: bool) -> Iterator[Package]:
    wanted = re.split(r"\s+(?:--(?:hash|config-settings|global-option)|-C)\b", wanted)[0]
    try:
        if _is_location(wanted):
            version, _, condition = wanted.partition("; " if _URL.match(wanted) else ";")
            names, marker = _suggested_names(version.strip()), Marker(condition) if condition else None
        else:
            requirement = Requirement(wanted)
            names, marker = [requirement.name], requirement.marker
            version = requirement.url or str(requirement.specifier)
    except (InvalidRequirement, InvalidMarker, ValueError) as error:
        raise CommandError(f"{origin}: cannot read {text!r}: {str(error).splitlines()[0]}") from None
    if marker is None or marker.evaluate():
        yield Package(origin, text, tuple(map(canonicalize_name, names)), version.strip(), is_constraint)


def _is_location(wanted: str) -> bool:
    """Whether it is a bare URL or path. `name @ URL` is neither."""
    head = re.split(r"[@;]", wanted)[0].strip()
    return bool(
        _URL.match(wanted) or head.startswith((".", "${")) or re.search(r"[/\\]", head) or _ARCHIVE.search(head)
    )


def _suggested_names(location: str) -> list[str]:
    parts = urlsplit(location.replace("\\", "/"))
    fragment = parse_qs(parts.fragment)
    if "egg" in fragment:
        return [re.split(r"[\[=<>]", fragment["egg"][0])[0]]
    path = re.split(r"/archive/|/tarball/|/zipball/", unquote(parts.path))[0]
    if "+" in parts.scheme:
        path = path.rpartition("@")[0] or path  # the revision
    # A folder named torch, as in "#subdirectory=bindings/torch", holds bindings and not PyTorch.
    folders = [folder for folder in fragment.get("subdirectory", []) if not re.search(r"\btorch/?$", folder)]
    tails = (re.sub(r"\[.*", "", name).rstrip("/").rpartition("/")[2] for name in (*folders, path))
    return [_ARCHIVE.sub("", tail).removesuffix(".git") for tail in tails]
