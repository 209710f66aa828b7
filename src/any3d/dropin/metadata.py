"""Distribution metadata for the served names whose users ask for it.

diffusers refuses xformers without it. flash_attn is better off without: with it, transformers imports more of that
package than we have.
"""

import importlib.metadata
import os
from pathlib import Path

VERSIONS = {"xformers": "0.0.32"}


class ServedDistribution(importlib.metadata.Distribution):
    """It has no files, so no installer can mistake it for something to upgrade or remove."""

    def __init__(self, name: str) -> None:
        self._name = name

    def read_text(self, filename: str) -> str | None:
        fields = (
            f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {VERSIONS[self._name]}\nSummary: served by any3d\n"
        )
        return fields if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path
