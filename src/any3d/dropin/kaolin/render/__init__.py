from .._missing import lacking
from . import camera, easy_render, lighting, materials

__all__ = ["camera", "easy_render", "lighting", "materials"]
__getattr__ = lacking(__name__)
