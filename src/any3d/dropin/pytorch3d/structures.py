from ._absent import absent

__getattr__ = absent(__name__, "Meshes Pointclouds join_meshes_as_batch join_meshes_as_scene")
