"""The PLY layout of 3D Gaussian Splatting: logits of opacities, logarithms of scales, and coefficients by channel."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from any3d import ply
from any3d.atomic import write_atomically
from any3d.splat.harmonics import MAX_DEGREE

BASE_HARMONIC = 0.28209479177
"""A colour is 0.5 and this times the first coefficient."""

_CHUNK = 256
_THINNESS = 1e-3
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
    header = data.replace(b"\0", b"").partition(b"end_header")[0]
    return bool(re.search(rb"\sproperty\s+\w+\s+(f_dc_0|rot_0|scale_0|packed_rotation)\s", header))


def read_ply(path: str | os.PathLike[str], device: torch.device | str = "cpu") -> Gaussians:
    """Read a splat file, plain or compressed. A damaged one raises a ValueError that names the cause.

    The discs of 2D Gaussian splatting have two scales. They become Gaussians a thousand times as wide as thick.
    """
    try:
        return Gaussians(*(value.to(device) for value in parse_ply(Path(path).read_bytes())))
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
    write_atomically(Path(path), ply.write_vertices(dict(zip(names, table.float().numpy().T, strict=True))))


def _rest_names(count: int) -> list[str]:
    return [f"f_rest_{i}" for i in range(count)]


def parse_ply(data: bytes) -> Gaussians:
    elements = ply.read_ply(data, "Gaussians").elements
    if "packed_position" in (table := elements["vertex"]):
        return _decompressed(elements)
    is_flat = "scale_2" not in table
    columns = ply.stack(table, [*_MEANS, *_BASE_COLOR, "opacity", *_QUATS, *_SCALES[: 3 - is_flat]])
    means, first, logits, quats, logs = torch.from_numpy(columns).tensor_split([3, 6, 7, 11], 1)
    scales = torch.cat([logs.exp(), _THINNESS * logs.amin(1, keepdim=True).exp()], 1) if is_flat else logs.exp()
    coefficients = torch.cat([first[:, None], torch.from_numpy(_further(table, len(means)))], 1)
    return Gaussians(means.contiguous(), quats.contiguous(), scales, logits[:, 0].sigmoid(), coefficients)


def _further(table: ply.Element, count: int) -> np.ndarray:
    """[count, K - 1, 3]"""
    names = _rest_names(sum(name.startswith("f_rest_") for name in table))
    allowed = [3 * (degree + 1) ** 2 - 3 for degree in range(MAX_DEGREE + 1)]
    if len(names) not in allowed:
        raise ValueError(f"it has {len(names)} f_rest properties, and degrees 0 to {MAX_DEGREE} have {allowed}")
    values = ply.stack(table, names) if names else np.zeros((count, 0), np.float32)
    if len(values) != count:
        raise ValueError(f"it has harmonics for {len(values)} of its {count} Gaussians")
    return values.reshape(count, 3, len(names) // 3).swapaxes(1, 2)


def _decompressed(elements: dict[str, ply.Element]) -> Gaussians:
    """PlayCanvas's form, in which each value is a share of the range of its chunk of 256 Gaussians."""
    names = [f"packed_{name}" for name in ("position", "scale", "color", "rotation")]
    places, sizes, colors, turns = ply.stack(elements["vertex"], names, np.uint32).T
    chunks, rows = elements.get("chunk", {}), np.arange(len(places)) // _CHUNK

    def shares(words: np.ndarray, *widths: int) -> np.ndarray:
        tops, shifts = 2 ** np.array(widths) - 1, np.cumsum(widths[::-1])[::-1] - widths
        return ((words[:, None] >> shifts & tops) / tops).astype(np.float32)

    def spread(values: np.ndarray, *axes: str) -> np.ndarray:
        low, high = (ply.stack(chunks, [f"{end}_{axis}" for axis in axes]) for end in ("min", "max"))
        if len(low) * _CHUNK < len(values):
            raise ValueError(f"its {len(low)} chunks are too few for {len(values)} Gaussians")
        return low[rows] + values * (high - low)[rows]

    means = spread(shares(places, 11, 10, 11), *_MEANS)
    scales = np.exp(spread(shares(sizes, 11, 10, 11), "scale_x", "scale_y", "scale_z"))
    rgb, opacities = np.split(shares(colors, 8, 8, 8, 8), [3], 1)
    first = ((spread(rgb, *"rgb") if "min_r" in chunks else rgb) - 0.5) / BASE_HARMONIC
    further = (_further(elements.get("sh", {}), len(means)) + 0.5) / 32 - 4
    quats = with_largest((shares(turns, 10, 10, 10) - 0.5) * 2**0.5, turns >> 30)
    values = means, quats, scales, opacities[:, 0], np.concatenate([first[:, None], further], 1)
    return Gaussians(*(torch.from_numpy(np.ascontiguousarray(each, np.float32)) for each in values))


def with_largest(others: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Unit quaternions, from three components of each and the place of the positive one that was left out."""
    is_left_out, quats = np.arange(4) == places[:, None], np.zeros((len(others), 4), np.float32)
    quats[~is_left_out], quats[is_left_out] = others.ravel(), np.sqrt((1 - (others**2).sum(1)).clip(min=0))
    return quats
