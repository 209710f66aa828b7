"""What pytorch3d would compile, for where its own Python layer is installed."""

from any3d.dropin.finder import find_original


def has_python_layer() -> bool:
    return find_original("pytorch3d") is not None
