"""Changing a tree all at once or not at all, and the record from which the change is undone.

The record is JSON: {"format": 1, "files": {path: {"original": base64 or null, "ported": [SHA-256, ...]}}}. `original`
is null for a file that the porter added. `ported` has a hash for each text that the porter has given the file. If a
ported file was edited and then ported again, `original` is the edited text, and "earlier" has the entry from before.
"""

import base64
import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from any3d.atomic import remove_drafts, write_atomically
from any3d.errors import CommandError
from any3d.port.support import FOLDER

NAME = ".any3d-port.json"

_FORMAT = 1
_INCLUDES_OURS = f"{FOLDER}/".encode()


class _Entry(NamedTuple):
    original: bytes | None
    ported: list[str]
    earlier: "_Entry | None" = None

    def made(self, data: bytes | None) -> bool:
        """Whether nobody else has had a hand in this text, so that nothing is lost with it."""
        return data is None or data == self.original or _hash(data) in self.ported


def write(root: Path, files: Mapping[str, bytes]) -> None:
    entries = _load(root) or {}
    for name, data in files.items():
        now = _read(_place(root, name))
        if name not in entries or not entries[name].made(now):  # an edit since the last run must survive a revert
            entries[name] = _Entry(now, [], entries.get(name) if _is_ported(now) else None)
        entries[name].ported.append(_hash(data))
    # The record goes first, so that even a run that is killed can be undone.
    _replace_all(root, {NAME: _dump(entries), **files})


def edited_additions(root: Path) -> list[str]:
    """The files that the porter added and that someone has changed since."""
    entries = (_load(root) or {}).items()
    return [name for name, entry in entries if entry.original is None and not entry.made(_read(_place(root, name)))]


def revert(root: Path) -> tuple[list[str], list[str]]:
    """The files that were restored or removed, and those that went back only to an edit of their ported text.

    It refuses if any file has been edited since the last run.
    """
    if (entries := _load(root)) is None:
        raise CommandError(f"there is nothing to revert: {root} has no {NAME}")
    if edited := [name for name, entry in entries.items() if not entry.made(_read(_place(root, name)))]:
        raise CommandError(
            f"nothing was reverted, since these files have been edited after porting: {', '.join(edited)}. "
            "Move them away, and revert again to get the originals in their place"
        )
    # A file that was edited between two runs goes back to that text, which may need our headers.
    earlier = {name: entry.earlier for name, entry in entries.items() if entry.earlier}
    needs_headers = bool(earlier) or any(_is_ported(entry.original, _INCLUDES_OURS) for entry in entries.values())
    added = {name: entry for name, entry in entries.items() if needs_headers and entry.original is None}
    originals = {name: entry.original for name, entry in entries.items() if name not in added}
    _replace_all(root, originals | {NAME: _dump(earlier | added) if earlier else None})
    return sorted(originals.keys() - earlier), sorted(earlier)


def _is_ported(data: bytes | None, mark: bytes = b"any3d_") -> bool:
    return mark in (data or b"").replace(b"\0", b"")  # UTF-16 has zeros


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _dump(entries: Mapping[str, _Entry]) -> bytes:
    files = {name: _fields(entry) for name, entry in sorted(entries.items())}
    return json.dumps({"format": _FORMAT, "files": files}, indent=1).encode() + b"\n"


def _fields(entry: _Entry) -> dict[str, Any]:
    original = None if entry.original is None else base64.b64encode(entry.original).decode()
    return {"original": original, "ported": entry.ported} | (
        {"earlier": _fields(entry.earlier)} if entry.earlier else {}
    )


def _entry(fields: dict[str, Any]) -> _Entry:
    original = None if fields["original"] is None else base64.b64decode(fields["original"], validate=True)
    return _Entry(original, list(fields["ported"]), _entry(fields["earlier"]) if "earlier" in fields else None)


def _load(root: Path) -> dict[str, _Entry] | None:
    if (data := _read(_place(root, NAME))) is None:
        return None
    try:
        record = json.loads(data)
        if record["format"] != _FORMAT:
            raise CommandError(f"{NAME} has format {record['format']}, which needs a later any3d")
        return {name: _entry(fields) for name, fields in record["files"].items()}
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
    remove_drafts(path)
    if data is None:
        if path.exists():
            path.unlink()
        with contextlib.suppress(OSError):  # until a folder is not empty
            for folder in path.relative_to(root).parents[:-1]:
                (root / folder).rmdir()
    elif data != _read(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
