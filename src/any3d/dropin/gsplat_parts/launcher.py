"""Overlays `gsplat.distributed`, whose `cli` starts every one of gsplat's trainers."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import torch
from gsplat.distributed import cli as _on_every_gpu

from any3d.patches import CPU_VARIABLE

__all__ = ["cli"]


def cli(fn: Callable[..., Any], args: Any, verbose: bool = False) -> bool:
    """Calls `fn(local_rank, world_rank, world_size, args)` on each GPU, or once where only one rank is possible."""
    if torch.cuda.device_count() > 1 and not torch.distributed.is_available():
        warnings.warn("this PyTorch has no torch.distributed, so gsplat runs on the first GPU alone", stacklevel=2)
    elif not os.environ.get(CPU_VARIABLE):
        return _on_every_gpu(fn, args, verbose)
    fn(0, 0, 1, args)
    return True
