"""The disk cache of compiled kernels. Any entry, or all of it, may be deleted at any time."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from any3d.atomic import write_atomically
from any3d.runtime import host

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_dir() -> Path:
    return Path(os.environ.get("ANY3D_CACHE") or host.user_cache_folder() / "any3d")


def cached(label: str, key: Iterable[str], build: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, from `build` if there are none or they are damaged.

    There are no locks, so a killed process cannot block the next one. Processes that start cold together each
    compile, and each publishes a whole entry by renaming it.
    """
    path = _path(label, key)
    binary = _read(path)
    if binary is None:
        binary = build()
        _write(path, binary)
    return binary


def lookup(label: str, key: Iterable[str]) -> bytes | None:
    return _read(_path(label, key))


def store(label: str, key: Iterable[str], data: bytes) -> None:
    """Unlike `cached`, this replaces what is there."""
    _write(_path(label, key), data)


def _path(label: str, key: Iterable[str]) -> Path:
    return cache_dir() / f"{label}-{hashlib.sha256(repr(list(key)).encode()).hexdigest()[:32]}.bin"


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    digest, binary = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return binary if hashlib.sha256(binary).digest() == digest else None


def _write(path: Path, binary: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(binary).digest() + binary)
    except OSError as error:
        warnings.warn(
            f"any3d cannot write its kernel cache in {path.parent} ({error.strerror}), so every process compiles "
            "again. Set ANY3D_CACHE to a writable folder.",
            stacklevel=1,
        )
