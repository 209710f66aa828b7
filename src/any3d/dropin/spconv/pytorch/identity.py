"""Where spconv keeps `Identity`."""

from .modules import Identity

__all__ = ["Identity"]
