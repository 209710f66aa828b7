"""Serving the original libraries' import names.

A package in this folder that bears such a name is imported under it. gsplat keeps its own Python package, and so
does pytorch3d where that is installed. `gsplat_parts` and `pytorch3d_parts` supply what those would compile.

Nothing here imports PyTorch or anything slow, since it runs at the start of every Python process under `any3d run`.
"""

import os
import sys
from collections.abc import MutableMapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from any3d.dropin import gsplat_parts, pytorch3d_parts

NAMES = (
    "nvdiffrast",
    "gsplat",
    "diff_gaussian_rasterization",
    "simple_knn",
    "spconv",
    "flash_attn",
    "xformers",
    "kaolin",
    "pytorch3d",
)

# An original of these that works on this machine is left alone, unless ANY3D_ONLY names it.
_DEFERRING = ("flash_attn", "xformers", "pytorch3d")

CPU_VARIABLE = "ANY3D_CPU"

_HERE = os.path.dirname(os.path.abspath(__file__))
STARTUP_DIR = os.path.join(_HERE, "startup")


def install() -> None:
    """Serve the original import names from now on, in this process and in the Python processes that it starts.

    Call it before the first import of any of them. `ANY3D_ONLY` and `ANY3D_SKIP` narrow the choice.
    """
    for name in chosen_names():
        # pytorch3d's Python layer is the same either way.
        module = sys.modules.get(pytorch3d_parts.EXTENSION if name == "pytorch3d" else name)
        ours = (
            gsplat_parts.is_overlaid() if name == "gsplat" else str(getattr(module, "__file__", "")).startswith(_HERE)
        )
        if module is not None and not ours and not _defers(name):
            raise RuntimeError(
                f"any3d.install() came after 'import {name}', which loaded {module!r}. "
                f"Call it first, or keep the original with ANY3D_SKIP={name}."
            )
    install_finder()
    export_to_children(os.environ)


def install_finder() -> None:
    sys.meta_path[:] = [_Finder(chosen_names()), *(f for f in sys.meta_path if not isinstance(f, _Finder))]


def export_to_children(environment: MutableMapping[str, str]) -> None:
    """Put our `sitecustomize` first on the path of every Python that inherits `environment`."""
    paths = environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []
    environment["PYTHONPATH"] = os.pathsep.join([STARTUP_DIR, *(path for path in paths if path != STARTUP_DIR)])


def served_names() -> list[str]:
    """It may have to try an installed original, which takes seconds."""
    return [name for name in chosen_names() if not _defers(name)]


def _defers(name: str) -> bool:
    if name not in _DEFERRING or name in _listed("ANY3D_ONLY"):
        return False
    from any3d.dropin import originals

    return originals.works(name)


def chosen_names() -> list[str]:
    only, skip = _listed("ANY3D_ONLY"), _listed("ANY3D_SKIP")
    return [name for name in only or NAMES if name not in skip]


def _listed(variable: str) -> list[str]:
    names = os.environ.get(variable, "").replace(",", " ").replace("-", "_").split()
    if unknown := [name for name in names if name not in NAMES]:
        raise ValueError(f"{variable} may list {', '.join(NAMES)}; got {', '.join(unknown)}")
    return names


class _Finder:
    """Comes before every other finder, so that it also wins over an installed original that cannot run here."""

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "torch" and os.environ.get(CPU_VARIABLE):
            from any3d.dropin.after_torch import redirecting_spec

            return redirecting_spec()
        if name.partition(".")[0] == "gsplat":
            return gsplat_parts.find_spec(name, path) if "gsplat" in self._names else None
        if name == pytorch3d_parts.EXTENSION:
            return pytorch3d_parts.extension_spec() if self._serves("pytorch3d") else None
        if not self._serves(name) or (name == "pytorch3d" and pytorch3d_parts.has_python_layer()):
            return None
        return PathFinder.find_spec(name, [_HERE])

    def _serves(self, name: str) -> bool:
        return name in self._names and not _defers(name)

    def find_distributions(self, context: object = None) -> list[object]:
        """Only when asked by name, so that listings of what is installed stay true."""
        if getattr(context, "name", None) != "xformers" or not self._serves("xformers"):
            return []
        from any3d.dropin.metadata import ServedDistribution

        return [ServedDistribution("xformers")]
