"""Room for the hash set of 64-bit keys in hash_set.h, which kernels fill."""

import torch
from torch import Tensor

from any3d.runtime import zeros


def empty_hash_set(most_keys: int, device: torch.device) -> tuple[Tensor, int]:
    """Its slots, and the power of two that their number is. At most half of them will be used."""
    bits = max(2 * most_keys - 1, 15).bit_length()
    return zeros(1 << bits, dtype=torch.int64, device=device), bits
