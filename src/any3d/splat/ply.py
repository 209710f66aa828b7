"""The PLY layout of 3D Gaussian Splatting: logits of opacities, logarithms of scales, and coefficients by channel."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from any3d.atomic import write_atomically
from any3d.ply import read_vertices, write_vertices
from any3d.splat.harmonics import MAX_DEGREE

_MEANS, _QUATS = ["x", "y", "z"], [f"rot_{i}" for i in range(4)]
_SCALES, _BASE_COLOR = [f"scale_{i}" for i in range(3)], [f"f_dc_{i}" for i in range(3)]


class Gaussians(NamedTuple):
    """The first five arguments of `render`."""

    means: Tensor
    quats: Tensor
    scales: Tensor
    opacities: Tensor
    coefficients: Tensor
    """[N, (sh_degree + 1)^2, 3]"""

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.coefficients.shape[1]) - 1


def is_splat_ply(data: bytes) -> bool:
    """Whether a file's first bytes are those of a PLY with Gaussians, whole or damaged, and not of a mesh."""
    header = data.partition(b"end_header")[0]
    return bool(re.search(rb"(?m)^\s*property\s+\w+\s+(f_dc_0|rot_0|scale_0|packed_rotation)\s", header))


def read_ply(path: str | os.PathLike[str], device: torch.device | str = "cpu") -> Gaussians:
    """Read a splat file. A damaged one raises a ValueError that names the cause."""
    try:
        table = read_vertices(Path(path).read_bytes(), "Gaussians")
        return Gaussians(*(value.to(device) for value in _to_gaussians(table)))
    except ValueError as error:
        raise ValueError(f"cannot read {path} as Gaussians: {error}") from None


def write_ply(path: str | os.PathLike[str], gaussians: Gaussians) -> None:
    """Write a splat file that other viewers read. It replaces an earlier file only once it is complete."""
    means, quats, scales, opacities, coefficients = (value.detach().cpu().double() for value in gaussians)
    count, bases = len(means), (Gaussians(*gaussians).sh_degree + 1) ** 2
    expected = [(count, 3), (count, 4), (count, 3), (count,), (count, bases, 3)]
    for name, value, shape in zip(Gaussians._fields, gaussians, expected, strict=True):
        if value.shape != shape:
            raise ValueError(f"write_ply: {name} must have shape {list(shape)}, got {list(value.shape)}")
    rest = coefficients[:, 1:].mT.flatten(1)
    logits, logs = opacities.logit(1e-12)[:, None], scales.abs().clamp_min(1e-30).log()
    table = torch.cat([means, torch.zeros_like(means), coefficients[:, 0], rest, logits, logs, quats], 1)
    names = [*_MEANS, "nx", "ny", "nz", *_BASE_COLOR, *_rest_names(rest.shape[1]), "opacity", *_SCALES, *_QUATS]
    write_atomically(Path(path), write_vertices(dict(zip(names, table.float().numpy().T, strict=True))))


def _rest_names(count: int) -> list[str]:
    return [f"f_rest_{i}" for i in range(count)]


def _to_gaussians(table: np.ndarray) -> Gaussians:
    def columns(names: list[str]) -> Tensor:
        values = np.zeros((len(table), len(names)), np.float32)
        for i, name in enumerate(names):
            values[:, i] = table[name]
        return torch.from_numpy(values)

    present = table.dtype.names or ()
    rest = _rest_names(sum(name.startswith("f_rest_") for name in present))
    if missing := [
        name for name in (*_MEANS, *_BASE_COLOR, *rest, "opacity", *_SCALES, *_QUATS) if name not in present
    ]:
        raise ValueError(f"its vertices lack {', '.join(missing)}")
    allowed = [3 * (degree + 1) ** 2 - 3 for degree in range(MAX_DEGREE + 1)]
    if len(rest) not in allowed:
        raise ValueError(f"it has {len(rest)} f_rest properties, and degrees 0 to {MAX_DEGREE} have {allowed}")
    coefficients = torch.cat([columns(_BASE_COLOR)[:, None], columns(rest).view(len(table), 3, len(rest) // 3).mT], 1)
    opacities = columns(["opacity"])[:, 0].sigmoid()
    return Gaussians(columns(_MEANS), columns(_QUATS), columns(_SCALES).exp(), opacities, coefficients)
