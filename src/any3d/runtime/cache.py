"""The disk cache of compiled kernels. Any entry, or all of it, may be deleted at any time."""

import contextlib
import hashlib
import os
import sys
import uuid
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_dir() -> Path:
    if chosen := os.environ.get("ANY3D_CACHE"):
        return Path(chosen)
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache"), "any3d")


def cached(label: str, key: Iterable[str], build: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, from `build` if there are none or they are damaged.

    There are no locks, so a killed process cannot block the next one. Processes that start cold together each
    compile, and each publishes a whole entry by renaming it.
    """
    path = cache_dir() / f"{label}-{hashlib.sha256(repr(list(key)).encode()).hexdigest()[:32]}.bin"
    binary = _read(path)
    if binary is None:
        binary = build()
        _write(path, binary)
    return binary


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    digest, binary = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return binary if hashlib.sha256(binary).digest() == digest else None


def _write(path: Path, binary: bytes) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(binary).digest() + binary)
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        warnings.warn(
            f"any3d cannot write its kernel cache in {path.parent} ({error.strerror}), so every process compiles "
            "again. Set ANY3D_CACHE to a writable folder.",
            stacklevel=1,
        )
