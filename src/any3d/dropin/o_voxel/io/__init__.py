"""Files of voxels. Each holds coordinates [voxels, 3], and named attributes [voxels, channels]."""

import os
from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.op.arguments import choose

from .npz import read_npz, write_npz
from .ply import read_ply, write_ply
from .vxz import read_vxz, read_vxz_info, write_vxz

__all__ = ["read", "read_npz", "read_ply", "read_vxz", "read_vxz_info", "write", "write_npz", "write_ply", "write_vxz"]

_FORMATS: dict[str, Any] = {".npz": (read_npz, write_npz), ".ply": (read_ply, write_ply), ".vxz": (read_vxz, write_vxz)}


def read(file_path: str | os.PathLike[str]) -> tuple[Tensor, dict[str, Tensor]]:
    return choose("read", "the file's suffix", Path(file_path).suffix.lower(), _FORMATS)[0](file_path)


def write(file_path: str | os.PathLike[str], coord: Tensor, attr: dict[str, Tensor], **kwargs: Any) -> None:
    choose("write", "the file's suffix", Path(file_path).suffix.lower(), _FORMATS)[1](file_path, coord, attr, **kwargs)
