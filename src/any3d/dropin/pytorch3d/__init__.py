"""What stands in for pytorch3d where its Python layer is missing: its transforms, and `look_at_view_transform`."""

from any3d.dropin.libraries import LIBRARIES

__version__ = LIBRARIES["pytorch3d"].version
