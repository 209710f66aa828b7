"""flash_attn 2, served by `any3d.attention`."""

from any3d.dropin.libraries import LIBRARIES

from . import flash_attn_interface
from .flash_attn_interface import *  # noqa: F403

__version__ = LIBRARIES["flash_attn"].version
__all__ = flash_attn_interface.__all__
