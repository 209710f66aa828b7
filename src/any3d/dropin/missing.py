"""The one error for a name that a served library has and we lack, however a program reaches it.

Python reports a failed `import a.b` or `from a import b` in its own words, which would leave a user wondering why an
installed library is incomplete. It also runs the same hooks for `hasattr` and `importlib.util.find_spec`, which must
still answer no. Only the calling frame tells these apart, so that is looked at here.
"""

import sys
from collections.abc import Callable

from any3d.dropin.libraries import LIBRARIES

_IMPORTING = "_find_and_load_unlocked"  # the function of importlib that carries out an import statement


def describe(name: str) -> str:
    """`name` is a full dotted name, such as kaolin.ops.spc."""
    library = next(LIBRARIES[part] for part in name.split(".") if part in LIBRARIES)  # it may be a nested one
    return (
        f"any3d serves only part of {library.name}, and has no {name}. It has {library.has}. "
        f"Where the original runs, ANY3D_SKIP={library.name} leaves the name to it."
    )


def reporter(module: str) -> Callable[[str], object]:
    """A `__getattr__` for the served module of this name. Python must call it directly."""

    def report(name: str) -> object:
        return refuse_attribute(module, name)

    return report


def refuse_attribute(module: str, name: str) -> object:
    """For a module's `__getattr__` to call. It raises the kind of error that the statement at fault would."""
    caller = sys._getframe(2)
    if name == "__path__" and caller.f_code.co_name == _IMPORTING:
        # In `import a.b.c`, `a.b` is a plain module. With a path it reaches the finder, which refuses `c`.
        return [sys.modules[module].__file__]
    if name.startswith("__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    import opcode

    if caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]:
        if submodule := sys.modules.get(f"{module}.{name}"):  # it is still being imported, so not yet an attribute
            return submodule
        raise ImportError(describe(f"{module}.{name}"), name=module)
    raise AttributeError(describe(f"{module}.{name}"))


def refuse_module(name: str) -> None:
    """For the finder to call. It raises in an import, and returns where a program only asks if the module exists."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_name != "_find_spec":
        frame = frame.f_back
    if frame.f_back is not None and frame.f_back.f_code.co_name == _IMPORTING:
        raise ModuleNotFoundError(describe(name), name=name)
