from . import camera, easy_render, lighting, materials

__all__ = ["camera", "easy_render", "lighting", "materials"]
