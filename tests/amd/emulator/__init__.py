"""Real AMD machine code, run on the instruction emulator in tinygrad's repository. docs/hardware.md has the set-up."""

import functools
import os
import sys

EMULATED_TARGETS = ["gfx1100", "gfx1201", "gfx942"]


@functools.cache
def emulated_backend(arch):
    if os.environ["ANY3D_EMULATOR"] not in sys.path:
        sys.path.insert(0, os.environ["ANY3D_EMULATOR"])
        sys.modules.pop("test", None)  # the standard library has a package of that name too
    from amd.emulator.backend import EmulatedBackend

    return EmulatedBackend(arch)
