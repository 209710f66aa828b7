"""What the three formats share. A file is a path, or an object that is open for bytes."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from any3d.atomic import write_atomically
from any3d.op.arguments import shape_error


def load(file: Any) -> bytes:
    return Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()


def save(file: Any, data: bytes) -> None:
    if isinstance(file, str | os.PathLike):
        write_atomically(Path(file), data)
    else:
        file.write(data)


def as_arrays(op: str, coord: Tensor, attr: dict[str, Tensor]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    if coord.ndim != 2 or coord.shape[1] != 3:
        raise shape_error(op, "coord", "[voxels, 3]", coord)
    for name, values in attr.items():
        if values.shape[:1] != coord.shape[:1]:
            raise shape_error(op, f"attr[{name!r}]", f"[{len(coord)}, channels]", values)
    return coord.numpy(force=True), {name: values.numpy(force=True) for name, values in attr.items()}
