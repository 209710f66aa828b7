"""What gsplat would compile. Its own Python package stays in charge of everything else."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType

from any3d.dropin.libraries import LIBRARIES

VERSION = LIBRARIES["gsplat"].version
_COLLECTIVES = "torch.distributed.nn", "torch.distributed.nn.functional"


@contextlib.contextmanager
def running_original(module: str) -> Iterator[None]:
    """The finder runs each of gsplat's own modules that we overlay inside this."""
    if (found := importlib.import_module("gsplat.version").__version__) != VERSION:
        raise ImportError(
            f"any3d serves gsplat {VERSION}, and {found} is installed. Run 'pip install gsplat=={VERSION}', "
            "or leave gsplat to its own kernels with ANY3D_SKIP=gsplat."
        )
    import torch.distributed

    # AMD's PyTorch for Windows has no torch.distributed. gsplat imports it always, and uses it only on several GPUs.
    lacking = _COLLECTIVES if module == "gsplat.distributed" and not torch.distributed.is_available() else ()
    sys.modules.update({name: ModuleType(name) for name in lacking})
    try:
        yield
    finally:
        for name in lacking:
            del sys.modules[name]
