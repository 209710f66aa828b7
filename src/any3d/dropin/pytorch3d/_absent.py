"""Names that programs import on every run and use only on some."""

from collections.abc import Callable
from typing import Any, NoReturn

from any3d.dropin.missing import refuse_attribute

_ADVICE = "needs pytorch3d's Python layer: run 'any3d install pytorch3d', which compiles nothing"


class _Absent(type):
    """A class, so that it can still be a base, an annotation or the second argument of isinstance."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise ImportError(f"{cls.__module__}.{cls.__name__} {_ADVICE}", name="pytorch3d")

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(f"{cls.__module__}.{cls.__name__}.{name} {_ADVICE}")


def absent(module: str, importable: str) -> Callable[[str], object]:
    """A module's `__getattr__`, which lets the names in `importable` be imported."""
    placeholders = {name: _Absent(name, (), {"__module__": module}) for name in importable.split()}

    def find(name: str) -> object:
        return placeholders.get(name) or refuse_attribute(module, name)

    return find
