from . import gltf, obj, off, utils

__all__ = ["gltf", "obj", "off", "utils"]
