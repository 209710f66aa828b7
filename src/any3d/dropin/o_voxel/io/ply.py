"""A PLY of points, in which channel i of an attribute is the property NAME_i."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from any3d import ply

from ._files import as_arrays, load, save


def read_ply(file: Any) -> tuple[Tensor, dict[str, Tensor]]:
    table = ply.read_ply(load(file), "voxels").elements["vertex"]
    channels: dict[str, list[str]] = {}
    for field in table:
        name, _, number = field.rpartition("_")
        channels.setdefault(name if number.isdecimal() else field, []).append(field)

    def gather(fields: list[str]) -> Tensor:
        columns = np.stack([table[field] for field in fields], 1)
        return torch.from_numpy(columns.astype(columns.dtype.newbyteorder("=")))

    attr = {name: gather(fields) for name, fields in channels.items() if fields[0] not in ("x", "y", "z")}
    return gather(["x", "y", "z"]).double().round().long(), attr


def write_ply(file: Any, coord: Tensor, attr: dict[str, Tensor]) -> None:
    coords, arrays = as_arrays("write_ply", coord, attr)
    columns = dict(zip("xyz", coords.astype(np.float32).T, strict=True))
    columns |= {
        f"{name}_{i}": column for name, values in arrays.items() for i, column in enumerate(np.atleast_2d(values.T))
    }
    save(file, ply.write_vertices(columns))
