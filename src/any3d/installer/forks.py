"""Telling apart the forks of Inria's Gaussian rasterizer, which share one name and return different things."""

import re
from pathlib import Path

from any3d.dropin.libraries import Library

_NAME = "diff-gaussian-rasterization"
_SPLATAM = f"{_NAME}-w-depth"
_DEPTH = "; run the program with ANY3D_DGR=depth, since this fork also returns depth and alpha"
_UNKNOWN = "; if the program unpacks four outputs from it, run it with ANY3D_DGR=depth"
_TWO_OR_THREE_OUTPUTS = re.compile(r"graphdeco-inria|autonomousvision|mip-splatting", re.IGNORECASE)


def unserved_fork(names: tuple[str, ...], source: str) -> str | None:
    """What this is, if it is a fork with an interface that we do not serve."""
    renamed = any(_NAME in name and name != _NAME for name in names)
    is_port = any(re.fullmatch(rf"(amd|rocm)-{_NAME}|{_NAME}-(rocm|hip|amd|windows|cu\d+)", name) for name in names)
    if (renamed and not is_port and _SPLATAM not in names) or (_NAME in names and "slothfulxtx" in source):
        return "a fork of the Gaussian rasterizer with other outputs than any3d's flavours have"
    return None


def setting_for(library: Library, source: str) -> str:
    """The end of a sentence that says what must be set for this fork. `source` is its URL, path or version."""
    if _NAME not in library.distributions or _TWO_OR_THREE_OUTPUTS.search(source) or _SPLATAM in source:
        return ""
    if "ashawkey" in source:
        return _DEPTH
    try:
        wrapper = Path(source, library.name, "__init__.py").read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return _UNKNOWN
    return _DEPTH if re.search(r"return \w+, radii, \w*depth\w*, \w*alpha", wrapper) else ""


def unpacks_depth_and_alpha(program: bytes) -> bool:
    """Whether this Python source takes four outputs from the rasterizer, as the programs for ashawkey's fork do."""
    call = rb"(?m)^[ \t]*\(?\w+, *\w+, *\w+, *\w+\)? *= *[\w.]*rasterizer\("
    return b"diff_gaussian_rasterization" in program and re.search(call, program) is not None
