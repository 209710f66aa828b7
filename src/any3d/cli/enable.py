"""`any3d enable`: serve the original import names in every Python of this environment."""

import argparse
import site
import sys
import sysconfig
from pathlib import Path

from any3d.atomic import write_atomically
from any3d.errors import CommandError

# Python runs these files in the order of their names, and an editable any3d is only found after its own has run.
_FILE_NAME = "zz-any3d-enable.pth"
# The file outlives an uninstall, and must then do nothing.
_CODE = "try:\n from any3d.dropin import install_finder\nexcept ImportError:\n pass\nelse:\n install_finder()"
_TEXT = f"# Written by 'any3d enable'. 'any3d disable' removes it.\nimport sys; exec({_CODE!r})\n"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For hosts that start Python themselves, such as ComfyUI and notebooks. 'any3d disable' undoes it."


def main(args: argparse.Namespace) -> int:
    if sys.flags.no_site:
        raise CommandError("this Python reads no start-up files. If it has a ._pth file, add 'import site' to that")
    refusals = []
    for path in hook_paths():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _TEXT.encode("ascii"))  # so that a Python starting now never reads half a line
        except OSError as error:
            refusals.append(f"{path.parent} ({error.strerror})")
        else:
            print(f"{sys.executable} serves the original import names from its next start, through {path}")
            return 0
    raise CommandError(f"cannot write to {' or '.join(refusals)}; use 'any3d run', or a virtual environment")


def hook_paths() -> list[Path]:
    """The environment's own folder, and then the user's, as pip chooses where to install."""
    in_venv = sys.prefix != sys.base_prefix  # whose hook must not reach other environments
    users = [site.getusersitepackages()] if site.ENABLE_USER_SITE and not in_venv else []
    return [Path(folder, _FILE_NAME) for folder in (sysconfig.get_path("purelib"), *users)]
