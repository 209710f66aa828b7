"""cumm, as far as `spconv.utils` needs it."""

from . import tensorview

__all__ = ["tensorview"]
