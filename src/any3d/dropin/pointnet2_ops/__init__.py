"""pointnet2_ops 3.0.0, over `any3d.points`."""

from . import pointnet2_modules, pointnet2_utils

__all__ = ["pointnet2_modules", "pointnet2_utils"]
__version__ = "3.0.0"
