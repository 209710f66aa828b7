"""Where the sequences in a packed tensor start."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from any3d.op.arguments import INT32_MAX


class Sequences:
    """The start of each sequence, and then the end of the last. A GPU tensor is read back once, and must not change."""

    def __init__(self, starts: Tensor | Sequence[int] | np.ndarray) -> None:
        self.starts = _integers("starts", starts)
        self.lengths = self.starts[1:] - self.starts[:-1]
        if self.starts[:1].tolist() != [0] or self.lengths.min(initial=0) < 0 or self.starts[-1] > INT32_MAX:
            raise ValueError(
                f"Sequences: starts must run from 0 to at most {INT32_MAX} and never fall; got {self.starts}"
            )
        self.total, self.longest = int(self.starts[-1]), int(self.lengths.max(initial=0))
        usable = isinstance(starts, Tensor) and starts.dtype is torch.int32 and starts.is_contiguous()
        self._on_device: Any = starts if usable else None

    @staticmethod
    def from_lengths(lengths: Tensor | Sequence[int] | np.ndarray) -> "Sequences":
        return Sequences(np.concatenate([[0], _integers("lengths", lengths).cumsum()]))

    def on(self, device: torch.device) -> Tensor:
        """The starts as an int32 tensor."""
        if self._on_device is None or self._on_device.device != device:
            with torch.inference_mode(False):  # autograd may have to save it in a later call
                self._on_device = torch.from_numpy(self.starts).to(device, torch.int32)
        return self._on_device


def _integers(name: str, values: Any) -> np.ndarray:
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        values = [value.item() if isinstance(value, Tensor) else value for value in values]
    array = values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"Sequences: {name} must be a list of integers, got {array.dtype} of shape {list(array.shape)}")
    return array.astype(np.int64)
