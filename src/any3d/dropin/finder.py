"""The import hook, which answers for the rows of `libraries.py`."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from any3d.dropin import missing
from any3d.dropin.libraries import LIBRARIES, Library, chosen_names, listed_in
from any3d.patches import with_patches

BUILDER = "torch.utils.cpp_extension"
_HERE = os.path.dirname(os.path.abspath(__file__))


class Finder:
    """Comes before every other finder, so that it also wins over an installed original that cannot run here."""

    def __init__(self, names: list[str]) -> None:
        self._libraries = {name: LIBRARIES[name] for name in names}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "torch":
            return with_patches(find_original(name))
        if name == BUILDER:
            return _with_loader(PathFinder.find_spec(name, path), _Builder)
        library = self._libraries.get(name.partition(".")[0])
        if library is None:
            nested = self._libraries.get(name.rpartition(".")[2])
            return _file_spec(name, os.path.join(nested.folder, "__init__.py")) if nested and nested.is_nested else None
        if name == library.name:
            return _package_spec(library)
        if name in library.replaces or name in library.overlays:
            return None if is_left_alone(library) else _part_spec(library, name, path)
        return _submodule_spec(name, path) if path and next(iter(path)).startswith(library.folder) else None

    def find_distributions(self, context: object = None) -> list[object]:
        from any3d.dropin.metadata import answer

        return answer(getattr(context, "name", None), list(self._libraries.values()))


def find_original(name: str) -> ModuleSpec | None:
    """As Python would without us, editable installs included. A bare folder, such as a clone, is no package."""
    finders = (finder for finder in sys.meta_path if not isinstance(finder, Finder))
    specs = (finder.find_spec(name, None) for finder in finders if hasattr(finder, "find_spec"))
    return next((spec for spec in specs if spec is not None and spec.origin is not None), None)


def is_left_alone(library: Library) -> bool:
    """Whether an original is installed that works on this machine. `ANY3D_ONLY` overrides that."""
    if not library.tried or library.name in listed_in("ANY3D_ONLY") or find_original(library.name) is None:
        return False
    from any3d.dropin import originals

    return originals.works(library.name)


def is_ours(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__loader__", None), _OurModule | _Overlay)


def _package_spec(library: Library) -> ModuleSpec | None:
    """None leaves the import to Python, which finds the original's layer, or the original, or nothing."""
    if (library.keeps and find_original(library.name)) or is_left_alone(library):
        return None
    return _served(PathFinder.find_spec(library.name, [_HERE]))


def _submodule_spec(name: str, path: Sequence[str]) -> ModuleSpec | None:
    spec = _served(PathFinder.find_spec(name, path))
    if spec is None:
        missing.refuse_module(name)
    return spec


def _part_spec(library: Library, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    if name in library.replaces:
        return _file_spec(name, os.path.join(f"{library.folder}_parts", f"{library.replaces[name]}.py"))
    return _with_loader(PathFinder.find_spec(name, path), _Overlay)


def _with_loader(spec: ModuleSpec | None, loader: type[SourceFileLoader]) -> ModuleSpec | None:
    if spec is not None and isinstance(spec.loader, SourceFileLoader):
        spec.loader = loader(spec.name, spec.loader.path)
    return spec


def _file_spec(name: str, origin: str) -> ModuleSpec | None:
    spec = ModuleSpec(name, None, origin=origin)
    spec.has_location = True
    return _served(spec)


def _served(spec: ModuleSpec | None) -> ModuleSpec | None:
    if spec is None or spec.origin is None:  # the second is a folder of caches, left by a module that is gone
        return None
    spec.loader = _OurModule(spec.name, spec.origin)
    return spec


class _OurModule(SourceFileLoader):
    """Loads one of our files under an original's name, and makes it report the names that it lacks."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = missing.reporter(module.__name__)
        super().exec_module(module)


class _Overlay(SourceFileLoader):
    """Runs a module of an original's Python layer, and then puts our names in."""

    def exec_module(self, module: ModuleType) -> None:
        library = LIBRARIES[module.__name__.partition(".")[0]]
        parts = importlib.import_module(f"any3d.dropin.{library.name}_parts")
        with parts.running_original(module.__name__):
            super().exec_module(module)
        ours = importlib.import_module(f"{parts.__name__}.{library.overlays[module.__name__]}")
        vars(module).update({name: getattr(ours, name) for name in ours.__all__})


class _Builder(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        skip_builds(module)


def skip_builds(builder: ModuleType) -> None:
    """Makes PyTorch's `load` return a served library that a program asks it to build."""
    import functools

    build = builder.load

    @functools.wraps(build)
    def load(name: str, *args: object, **kwargs: object) -> object:
        is_served = name in chosen_names() and LIBRARIES[name].is_built
        return importlib.import_module(name) if is_served else build(name, *args, **kwargs)

    vars(builder)["load"] = load
