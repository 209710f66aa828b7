"""Serving the original libraries' import names. `libraries.py` has the table of them.

A folder `NAME` here is a whole package, which is imported under that name. A folder `NAME_parts` supplies what the
original's own Python layer would compile.

Nothing here imports PyTorch or anything slow, since it runs at the start of every Python process under `any3d run`.
"""

import os
import sys
from collections.abc import MutableMapping

from any3d.dropin.finder import BUILDER, Finder, is_left_alone, is_ours, skip_builds
from any3d.dropin.libraries import LIBRARIES, chosen_names
from any3d.patches import CPU_VARIABLE, patch_loaded_pytorch

__all__ = [
    "CPU_VARIABLE",
    "NAMES",
    "STARTUP_DIR",
    "chosen_names",
    "export_to_children",
    "install",
    "install_finder",
    "served_names",
]

NAMES = tuple(LIBRARIES)
STARTUP_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def install() -> None:
    """Serve the original import names from now on, in this process and in the Python processes that it starts.

    Call it before the first import of any of them. `ANY3D_ONLY` and `ANY3D_SKIP` narrow the choice.
    """
    for name in chosen_names():
        library = LIBRARIES[name]
        # Where the original's Python layer is kept, only the modules that we change tell whose it is.
        for module in filter(None, map(sys.modules.get, [*library.replaces, *library.overlays] or [name])):
            if not is_ours(module) and not is_left_alone(library):
                raise RuntimeError(
                    f"any3d.install() came after 'import {name}', which loaded {module!r}. "
                    f"Call it first, or keep the original with ANY3D_SKIP={name}."
                )
    install_finder()
    export_to_children(os.environ)


def install_finder() -> None:
    """Serve the names in this process alone. The file that `any3d enable` writes calls this."""
    others = [finder for finder in sys.meta_path if not isinstance(finder, Finder)]
    is_first_call = len(others) == len(sys.meta_path)
    sys.meta_path[:] = [Finder(chosen_names()), *others]
    if is_first_call and "torch" in sys.modules:
        patch_loaded_pytorch()
    if is_first_call and BUILDER in sys.modules:
        skip_builds(sys.modules[BUILDER])


def export_to_children(environment: MutableMapping[str, str]) -> None:
    """Make every Python that inherits `environment` serve the names from its start.

    There are two ways, since each has a gap. Our `sitecustomize` is found through PYTHONPATH, which an embedded Python
    ignores. `zz-any3d-run.pth` reads ANY3D_RUN, and exists only where pip has installed any3d.
    """
    paths = environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []
    environment["PYTHONPATH"] = os.pathsep.join([STARTUP_DIR, *(path for path in paths if path != STARTUP_DIR)])
    environment["ANY3D_RUN"] = "1"


def served_names() -> list[str]:
    """It may have to try an installed original, which takes seconds."""
    return [name for name in chosen_names() if not is_left_alone(LIBRARIES[name])]
