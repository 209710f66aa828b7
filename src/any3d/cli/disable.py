"""`any3d disable`: undo `any3d enable`."""

import argparse

from any3d.cli.enable import hook_paths
from any3d.errors import CommandError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "'any3d run' and any3d.install() still work."


def main(args: argparse.Namespace) -> int:
    hooks = [path for path in hook_paths() if path.exists()]
    for path in hooks:
        try:
            path.unlink()
        except OSError as error:
            raise CommandError(f"cannot remove {path} ({error.strerror})") from None
    print("\n".join(f"removed {path}" for path in hooks) or "any3d was not enabled in this environment")
    return 0
