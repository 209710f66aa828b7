"""The files that a model names, and what there is to say about them."""

import os
from collections.abc import Container
from pathlib import Path

from PIL import Image

from any3d.io.images import open_image


def find_named_file(folder: Path, name: str) -> Path | None:
    """Names written on Windows have backslashes and any letter case, and often the folders of another machine."""
    parts = name.strip().strip('"').replace("\\", "/").split("/")
    try:
        for exact in folder / name, folder / "/".join(parts):
            if os.path.isfile(exact):
                return exact
        tails = (_in_any_case(folder, parts[first:]) for first in range(max(len(parts) - 4, 0), len(parts)))
        return next(filter(None, tails), None)
    except (OSError, ValueError):  # a name that no file can have
        return None


def _in_any_case(place: Path, parts: list[str]) -> Path | None:
    for part in parts:
        if not os.path.isdir(place):
            return None
        spellings = (
            [part]
            if os.path.exists(place / part)
            else [each for each in sorted(os.listdir(place)) if each.lower() == part.lower()]
        )
        if not spellings:
            return None
        place = place / spellings[0]
    return place if os.path.isfile(place) else None


class Neighbours:
    def __init__(self, path: Path) -> None:
        self.path, self.files = path, [path]
        self._warnings: dict[str, None] = {}
        self._unread: dict[str, None] = {}
        self._images: dict[Path, Image.Image | None] = {}

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def pass_over(self, what: str) -> None:
        """Notes a feature of the file that is not honoured."""
        self._unread[what] = None

    def warnings(self, honoured: Container[str] = ()) -> list[str]:
        """`honoured` has what the caller makes use of, though the commands do not."""
        names = [name for name in self._unread if name not in honoured]
        names[12:] = ["and more"] * (len(names) > 12)
        return [*self._warnings, *[f"{self.path} has what is not read: {', '.join(names)}"] * bool(names)]

    def find(self, name: str, *folders: Path) -> Path | None:
        """Looks in `folders` and then beside the model. What it finds is an input, whether or not it is read."""
        found = next(filter(None, (find_named_file(folder, name) for folder in (*folders, self.path.parent))), None)
        self.files += [found] if found else []
        return found

    def missing(self, name: str) -> str:
        return f"the model names {name.strip()[:200]}, which is missing from {self.path.parent}"

    def image(self, name: str, *folders: Path) -> Image.Image | None:
        """None, with a warning, if it is missing or in an unknown format."""
        if (path := self.find(name, *folders)) is None:
            self.warn(self.missing(name))
            return None
        if (path := path.resolve()) not in self._images:
            self._images[path] = self.embedded_image(path.read_bytes(), name)
        return self._images[path]

    def embedded_image(self, data: bytes, name: str) -> Image.Image | None:
        try:
            return open_image(data, name)
        except ValueError as error:
            self.warn(str(error))
            return None
