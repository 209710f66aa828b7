"""flash_attn 2, served by `any3d.attention`."""

from typing import NoReturn

from . import flash_attn_interface
from .flash_attn_interface import *  # noqa: F403

__version__ = "2.8.3"
__all__ = flash_attn_interface.__all__


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"any3d's flash_attn has no {name}. It has {', '.join(__all__)} and bert_padding")
