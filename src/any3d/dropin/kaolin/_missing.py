"""The error for a name of kaolin's that we lack."""

from collections.abc import Callable
from typing import Any


def lacking(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> Any:
        raise AttributeError(f"any3d serves only part of kaolin, and has no {module}.{name}")

    return refuse
