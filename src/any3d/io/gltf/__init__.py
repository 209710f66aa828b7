"""glTF 2.0, as JSON or GLB."""

from any3d.io.gltf.scene import Primitive, read_gltf, read_primitives

__all__ = ["Primitive", "read_gltf", "read_primitives"]
