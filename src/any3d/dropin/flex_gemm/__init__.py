"""FlexGEMM 1.0.0, over `any3d.sparse`."""

from . import ops, utils

__all__ = ["ops", "utils"]
__version__ = "1.0.0"
