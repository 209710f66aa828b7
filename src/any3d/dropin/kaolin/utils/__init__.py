from .._missing import lacking
from . import testing

__all__ = ["testing"]
__getattr__ = lacking(__name__)
