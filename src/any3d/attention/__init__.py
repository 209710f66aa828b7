"""Attention in memory that is linear in the tokens, on PyTorch's fused kernels wherever the device has them."""

from any3d.attention.attend import attend
from any3d.attention.attend_neighbours import attend_neighbours
from any3d.attention.attend_varlen import attend_varlen
from any3d.attention.sequences import Sequences

__all__ = ["Sequences", "attend", "attend_neighbours", "attend_varlen"]
