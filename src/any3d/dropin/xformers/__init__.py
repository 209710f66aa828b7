"""The attention of xformers, served by `any3d.attention`."""

from any3d.dropin.libraries import LIBRARIES

__version__ = LIBRARIES["xformers"].version

# ComfyUI sends all its attention through any xformers that it can import, unless this says that nothing is compiled.
_has_cpp_library = False
