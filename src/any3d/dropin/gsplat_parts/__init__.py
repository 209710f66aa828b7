"""What gsplat 1.5.3 would compile. Its own Python package stays in charge of everything else.

Nothing here imports PyTorch until gsplat itself is imported.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False  # `typing` and `importlib.abc` are too slow to import at every start of Python
if TYPE_CHECKING:
    from importlib.abc import Loader

VERSION = "1.5.3"

# gsplat's module: ours, whose `__all__` replaces its names once it has run.
_OVERLAYS = {"gsplat.cuda._wrapper": "stages", "gsplat.rendering": "rendering"}
# This one starts a build when it runs, so ours stands in for it entirely.
_BACKEND = "gsplat.cuda._backend"


def find_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    if name == _BACKEND:
        return ModuleSpec(name, _Overlay(None, "backend"))  # type: ignore[arg-type]
    spec = PathFinder.find_spec(name, path) if name in _OVERLAYS else None
    if spec is not None:
        spec.loader = _Overlay(spec.loader, _OVERLAYS[name])  # type: ignore[assignment]
    return spec


def is_overlaid() -> bool:
    """Whether the gsplat that has been imported runs on our kernels."""
    return isinstance(getattr(sys.modules.get("gsplat.rendering"), "__loader__", None), _Overlay)


class _Overlay:
    """A loader that runs gsplat's own module, if there is one, and then puts our names in."""

    def __init__(self, original: "Loader | None", ours: str) -> None:
        self._original, self._ours = original, ours

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if (found := importlib.import_module("gsplat.version").__version__) != VERSION:
            raise ImportError(
                f"any3d serves gsplat {VERSION}, and {found} is installed. Run 'pip install gsplat=={VERSION}', "
                "or leave gsplat to its own kernels with ANY3D_SKIP=gsplat."
            )
        if self._original is not None:
            self._original.exec_module(module)
        ours = importlib.import_module(f"{__name__}.{self._ours}")
        vars(module).update({name: getattr(ours, name) for name in ours.__all__})
