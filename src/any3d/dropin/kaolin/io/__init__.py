from .._missing import lacking
from . import gltf, obj, off

__all__ = ["gltf", "obj", "off"]
__getattr__ = lacking(__name__)
