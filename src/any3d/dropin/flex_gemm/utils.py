"""The original's store of tuned tile sizes. Ours are chosen by rule, so there is nothing to load or save."""

from typing import Any


def get_autotune_cache() -> dict[str, Any]:
    return {}


def load_autotune_cache(path_or_cache: Any = None) -> None:
    pass


def save_autotune_cache(path: Any = None) -> None:
    pass
