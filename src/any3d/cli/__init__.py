"""The `any3d` command. Each subcommand is a module with `configure(parser)` and `main(args)`."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from types import ModuleType

from any3d import __version__
from any3d.cli import run
from any3d.errors import CommandError, CompileError, ToolchainError
from any3d.runtime import require_pytorch

_COMMANDS = {
    "run": "run a Python program with the original import names served",
    "enable": "serve the original import names in every Python of this environment",
    "disable": "undo 'any3d enable'",
    "install": "install a project's requirements, without those that are tied to CUDA",
    "render": "render a model to a picture or a turntable GIF",
    "export": "turn a heavy, messy mesh into a clean, light, textured GLB",
    "doctor": "check that real computations come out right on this machine",
    "compile": "compile every kernel ahead of time for a GPU that need not be present",
    "port": "rewrite a CUDA extension so that it compiles, and means the same, on ROCm",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a file on Windows has a code page, which lacks most letters
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="any3d", description="CUDA-only 3D libraries on AMD, NVIDIA and CPU.")
    parser.add_argument("--version", action="version", version=f"any3d {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, text in _COMMANDS.items()}
    name = words[0] if words and words[0] in _COMMANDS else parser.parse_args(words).command
    try:
        if name == "run":  # its arguments belong to Python, and must not pass through argparse
            return run.main(words[1:])
        command = _import_command(name)
        command.configure(parsers[name])
        return command.main(parser.parse_args(words))
    except (CommandError, CompileError, ToolchainError) as error:
        print(f"any3d {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _import_command(name: str) -> ModuleType:
    """Only when it is chosen, since most commands import PyTorch. The others must work without it."""
    if name not in ("doctor", "enable", "disable", "install", "port"):
        try:
            require_pytorch()
        except ImportError as error:
            raise CommandError(error) from None
    return importlib.import_module(f"any3d.cli.{name}")
