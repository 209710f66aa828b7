"""What `importlib.metadata` is told about the served names.

Programs that only probe for a library read its metadata, and must come to the same choice as without any3d. Listings
of what is installed get no answer from us, so they stay true.
"""

import importlib.metadata
import os
import re
import sys
from pathlib import Path

from any3d.dropin.finder import find_original, is_left_alone
from any3d.dropin.libraries import Library

# transformers 5 takes a package that it can import for installed, and looks up the distribution that it came from.
# Versions 5.4 to 5.9 crash if there is none. This one has a name and a version that no feature check accepts.
_OWNER = "any3d-served"
_TOO_OLD = "0"


class ServedDistribution(importlib.metadata.Distribution):
    """It has no files, so no installer can mistake it for something to upgrade or remove."""

    def __init__(self, name: str, version: str, packages: tuple[str, ...] = ()) -> None:
        self._texts = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: served by any3d\n",
            "top_level.txt": "\n".join(packages),
        }

    def read_text(self, filename: str) -> str | None:
        return self._texts.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path


def answer(wanted: str | None, libraries: list[Library]) -> list[object]:
    """Our distributions of the name `wanted`, or with None, those for a listing."""
    unannounced = [library for library in libraries if library.metadata == "hidden"]
    if wanted is None:
        if not _is_mapping_packages():
            return []
        absent = tuple(library.name for library in unannounced if find_original(library.name) is None)
        return [ServedDistribution(_OWNER, _TOO_OLD, absent)] if absent else []
    wanted = re.sub(r"[-_.]+", "-", wanted).lower()
    if wanted == _OWNER:
        return [ServedDistribution(_OWNER, _TOO_OLD)]
    for library in libraries:
        if library.metadata and wanted in library.distributions and not is_left_alone(library):
            if library.metadata == "shown":
                return [ServedDistribution(wanted, library.version)]
            if find_original(library.name):  # its own metadata would promise all that the broken original has
                return [ServedDistribution(wanted, _TOO_OLD)]
    return []


def _is_mapping_packages() -> bool:
    """Whether the listing is that of `packages_distributions`, which calls the finder through a few frames."""
    frame = sys._getframe()
    for _ in range(6):
        frame = frame.f_back or frame
        if frame.f_code.co_name == "packages_distributions":
            return True
    return False
