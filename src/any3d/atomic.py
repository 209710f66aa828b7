"""Replacing a file so that no reader, and no crash, ever meets half of it."""

import contextlib
import glob
import os
import shutil
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """If this fails, the earlier file is as it was, and nothing else is left. Its permissions are kept."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}.tmp")
    try:
        draft.write_bytes(data)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def remove_drafts(path: Path) -> None:
    """Those that a killed process has left. Only for a file that no other process may be writing now."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 16}.tmp"):
        draft.unlink()
