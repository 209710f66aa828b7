"""NumPy's archive, with the coordinates as uint16."""

import io
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._files import as_arrays, save


def read_npz(file: Any) -> tuple[Tensor, dict[str, Tensor]]:
    with np.load(file) as archive:
        attr = {name: torch.from_numpy(values) for name, values in archive.items()}
    return attr.pop("coord").int(), attr


def write_npz(file: Any, coord: Tensor, attr: dict[str, Tensor], compress: bool = True) -> None:
    coords, arrays = as_arrays("write_npz", coord, attr)
    if (coords.astype(np.uint16) != coords).any():
        raise ValueError(f"write_npz: coord must be whole, from 0 to 65535, got {coords.min()} to {coords.max()}")
    if isinstance(file, str | os.PathLike) and not os.fspath(file).lower().endswith(".npz"):
        file = f"{os.fspath(file)}.npz"  # as NumPy names it
    write: Any = np.savez_compressed if compress else np.savez
    write(data := io.BytesIO(), coord=coords.astype(np.uint16), **arrays)
    save(file, data.getvalue())
