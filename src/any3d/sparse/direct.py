"""Narrow layers on the CPU, where moving rows to and from `torch.mm` would take longer than the products."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.runtime import Program
from any3d.sparse.links import Links

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_COLUMNS = 16  # as in the kernel
_MAX_CHANNELS = 128


def suits(features: Tensor, weight: Tensor) -> bool:
    return features.is_cpu and features.dtype is torch.float32 and max(weight.shape[1:]) <= _MAX_CHANNELS


def convolve(features: Tensor, weight: Tensor, bias: Tensor | None, links: Links, mirrored: bool) -> Tensor:
    """Like `gather_mm.convolve`."""
    (taps, inputs, outputs), (*pairs, segments) = weight.shape, links.pairs
    blocks = -(-outputs // _COLUMNS)
    padding = 0, blocks * _COLUMNS - outputs
    packed = F.pad(weight.flip(0) if mirrored else weight, padding).unflatten(2, (blocks, _COLUMNS)).movedim(2, 0)
    out = features.new_empty(links.rows, blocks * _COLUMNS)
    out[:] = 0 if bias is None else F.pad(bias, padding)
    kernel = _PROGRAM.kernel("direct_convolve", features.device)
    sizes = {"segments": segments, "taps": taps, "inputs": inputs, "blocks": blocks}
    kernel.launch_unchecked(segments * blocks, features, packed.contiguous(), out, *pairs, **sizes)
    return out[:, :outputs].contiguous()
