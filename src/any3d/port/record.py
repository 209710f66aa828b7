"""Changing a tree all at once or not at all, and the record from which the change is undone.

The record is JSON: {"format": 1, "files": {path: {"original": base64 or null, "ported": [SHA-256, ...]}}}. `original`
is null for a file that the porter added. `ported` has a hash for each text that the porter has given the file.
"""

import base64
import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from any3d.errors import CommandError
from any3d.port.support import FOLDER

NAME = ".any3d-port.json"

_FORMAT = 1


class _Entry(NamedTuple):
    original: bytes | None
    ported: list[str]

    def made(self, data: bytes | None) -> bool:
        """Whether nobody else has had a hand in this text, so that nothing is lost with it."""
        return data is None or data == self.original or _hash(data) in self.ported


def write(root: Path, files: Mapping[str, bytes]) -> None:
    entries = _load(root) or {}
    for name, data in files.items():
        now = _read(_place(root, name))
        if name not in entries or not entries[name].made(now):  # an edit since the last run must survive a revert
            entries[name] = _Entry(now, [])
        entries[name].ported.append(_hash(data))
    # The record goes first, so that even a run that is killed can be undone.
    _replace_all(root, {NAME: _dump(entries), **files})


def revert(root: Path) -> list[str]:
    """The files that were restored or removed. It refuses if any of them has been edited since."""
    if (entries := _load(root)) is None:
        raise CommandError(f"there is nothing to revert: {root} has no {NAME}")
    if edited := [name for name, entry in entries.items() if not entry.made(_read(_place(root, name)))]:
        raise CommandError(
            f"nothing was reverted, since these files have been edited after porting: {', '.join(edited)}. "
            "Move them away, and revert again to get the originals in their place"
        )
    originals = {name: entry.original for name, entry in entries.items()}
    # A file that was edited between two runs goes back to that text, which includes our headers. UTF-16 has zeros.
    if any(f"{FOLDER}/".encode() in data.replace(b"\0", b"") for data in originals.values() if data):
        originals = {name: data for name, data in originals.items() if data is not None}
    _replace_all(root, originals | {NAME: None})
    return sorted(originals)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _dump(entries: Mapping[str, _Entry]) -> bytes:
    files = {
        name: {"original": None if original is None else base64.b64encode(original).decode(), "ported": ported}
        for name, (original, ported) in sorted(entries.items())
    }
    return json.dumps({"format": _FORMAT, "files": files}, indent=1).encode() + b"\n"


def _load(root: Path) -> dict[str, _Entry] | None:
    if (data := _read(_place(root, NAME))) is None:
        return None
    try:
        record = json.loads(data)
        if record["format"] != _FORMAT:
            raise CommandError(f"{NAME} has format {record['format']}, which needs a later any3d")
        return {
            name: _Entry(
                None if entry["original"] is None else base64.b64decode(entry["original"], validate=True),
                list(entry["ported"]),
            )
            for name, entry in record["files"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CommandError(f"{NAME} is damaged ({error!r}), so nothing was changed") from None


def _place(root: Path, name: str) -> Path:
    """A record may come with a tree from anywhere, so its paths are not trusted."""
    path = root / name
    if os.path.realpath(path) != str(path) or not path.is_relative_to(root) or ".git" in Path(name).parts:
        raise CommandError(f"{name} is a link or lies outside the sources, so nothing was changed")
    return path


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _replace_all(root: Path, files: Mapping[str, bytes | None]) -> None:
    """None removes a file."""
    paths = {_place(root, name): data for name, data in files.items()}
    before, done = {path: _read(path) for path in paths}, []
    try:
        for path, data in paths.items():
            done.append(path)
            _replace(root, path, data)
    except BaseException:
        for path in reversed(done):
            _replace(root, path, before[path])
        raise


def _replace(root: Path, path: Path, data: bytes | None) -> None:
    """By renaming, so that no file is ever half written, and a hard link out of the tree keeps its text."""
    if data is None:
        if path.exists():
            path.unlink()
        with contextlib.suppress(OSError):  # until a folder is not empty
            for folder in path.relative_to(root).parents[:-1]:
                (root / folder).rmdir()
    elif data != _read(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with draft.open("xb") as file:
                file.write(data)
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
