"""Pictures and textures."""

from any3d.image.fill_unknown import fill_unknown

__all__ = ["fill_unknown"]
