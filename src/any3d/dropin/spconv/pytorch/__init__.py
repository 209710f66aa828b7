"""spconv's layers for PyTorch."""

from ..core import ConvAlgo
from . import conv, core, functional, hash, modules, ops, pool, tables, utils
from .conv import *  # noqa: F403
from .core import SparseConvTensor
from .modules import *  # noqa: F403
from .pool import *  # noqa: F403
from .tables import AddTable, ConcatTable, JoinTable

__all__ = ["AddTable", "ConcatTable", "ConvAlgo", "JoinTable", "SparseConvTensor"]
__all__ += ["conv", "core", "functional", "hash", "modules", "ops", "pool", "tables", "utils"]
__all__ += [*conv.__all__, *modules.__all__, *pool.__all__]
