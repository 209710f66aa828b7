"""Whether a ported tree compiles for ROCm, and how to build it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from any3d.errors import CommandError, ToolchainError
from any3d.port.check.advice import Advice, build_advice
from any3d.port.check.hipcc import describe, find_hipcc
from any3d.port.check.results import Checked, Compiled

__all__ = ["Advice", "Checked", "Compiled", "build_advice", "check"]


def check(
    root: Path, files: Mapping[str, bytes], archs: Sequence[str], include_dirs: Sequence[str], defines: Sequence[str]
) -> Checked:
    """Compiles `files` in a temporary folder. `include_dirs` may be relative to `root`, which is not touched."""
    if not archs or not all(re.fullmatch(r"gfx[\w-]+(:\w+[+-])*", arch) for arch in archs):
        raise CommandError(f"expected architectures such as gfx1201, but got {' '.join(archs) or 'none'}")
    hipcc = find_hipcc()
    compiler = describe(hipcc)
    try:
        from any3d.port.check.compiling import Request, compile_all
    except ModuleNotFoundError as error:
        raise ToolchainError(f"a check needs PyTorch (any build) and setuptools, but: {error}") from error
    if not (results := compile_all(Request(hipcc, root, files, archs, include_dirs, defines))):
        raise CommandError(f"there is no .cu or .cpp file to check in {root}")
    return Checked(compiler, results)
