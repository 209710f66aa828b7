"""spconv 2.3.8, served by `any3d.sparse`. The layers are in `spconv.pytorch`."""

from any3d.dropin.libraries import LIBRARIES

from . import constants
from .core import AlgoHint, ConvAlgo

__version__ = LIBRARIES["spconv"].version
SPCONV_VERSION_NUMBERS = [int(part) for part in __version__.split(".")]
__all__ = ["SPCONV_VERSION_NUMBERS", "AlgoHint", "ConvAlgo", "__version__", "constants"]
