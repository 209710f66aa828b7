"""NATTEN 0.21.0's fused functions, over `any3d.attention`."""

from .functional import na1d, na2d, na3d

__all__ = ["na1d", "na2d", "na3d"]
__version__ = "0.21.0"
