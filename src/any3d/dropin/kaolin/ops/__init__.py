from .._missing import lacking
from . import mesh

__all__ = ["mesh"]
__getattr__ = lacking(__name__)
