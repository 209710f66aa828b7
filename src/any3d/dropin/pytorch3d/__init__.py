"""What stands in for pytorch3d where its Python layer is missing: its transforms, and `look_at_view_transform`."""

from ._absent import absent

__version__ = "0.7.9"
__getattr__ = absent(__name__)
