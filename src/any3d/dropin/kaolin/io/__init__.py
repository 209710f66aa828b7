from . import gltf, obj, off

__all__ = ["gltf", "obj", "off"]
