"""What pytorch3d would compile, for where its own Python layer is installed.

Nothing here imports PyTorch until pytorch3d asks for its extension.
"""

import os
from importlib.machinery import ModuleSpec, PathFinder

EXTENSION = "pytorch3d._C"


def extension_spec() -> ModuleSpec | None:
    return PathFinder.find_spec(EXTENSION, [os.path.dirname(__file__)])


def has_python_layer() -> bool:
    from any3d.dropin.originals import find_original

    return find_original("pytorch3d") is not None
