"""What every format is read into."""

import math
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from PIL import Image

MOST_TRIANGLES = 50_000_000
MOST_INFLATED_BYTES = 2**29
PLAIN_COLOR = (0.82, 0.8, 0.76, 1.0)
WHITE = (1.0, 1.0, 1.0, 1.0)


class Texture(NamedTuple):
    image: Image.Image
    """Textures that name the same file share this object. It is decoded on first use."""
    wraps: tuple[str, str] = ("repeat", "repeat")
    """Along u and v: "repeat", "clamp" or "mirror"."""
    is_nearest: bool = False
    uv_set: int = 0
    transform: tuple[float, ...] = (1, 0, 0, 0, 1, 0)
    """Two rows, which take (u, v, 1) of that set to the place in the image. In both, v runs upward."""


class Material(NamedTuple):
    """In glTF's terms, but colours are sRGB, from 0 to 1. Each factor multiplies its texture."""

    textures: Mapping[str, Texture] = MappingProxyType({})
    """By glTF's names, less "Texture": "baseColor", "metallicRoughness", "normal", "emissive" and so on."""
    color: tuple[float, ...] = WHITE
    metallic: float = 0.0
    roughness: float = 0.8
    emission: tuple[float, ...] = (0.0, 0.0, 0.0)
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5
    is_double_sided: bool = False
    normal_scale: float = 1.0
    occlusion_strength: float = 1.0
    transmission: float | None = None
    name: str = ""

    def least_alpha(self) -> float:
        """The least that is drawn in full. It is NaN where alpha blends."""
        return {"MASK": self.alpha_cutoff, "BLEND": math.nan}.get(self.alpha_mode, -math.inf)


PLAIN, UNTINTED = Material(color=PLAIN_COLOR), Material()


class Part(NamedTuple):
    """Triangles that share a material. The arrays are [triangles, 3 corners, n]."""

    corners: np.ndarray
    uv_sets: Mapping[int, np.ndarray]
    colors: np.ndarray
    """sRGB and alpha, from 0 to 1. They multiply the material's."""
    normals: np.ndarray
    """Zero where the file has none."""
    material: Material
    """Parts that share one in the file share this object."""

    def uv(self, slot: str) -> np.ndarray:
        """The places in the material's texture of that name. Zeros if it has none."""
        texture = self.material.textures.get(slot)
        if texture is None or texture.uv_set not in self.uv_sets:
            return np.broadcast_to(np.float32(0), (len(self.corners), 3, 2))
        return transformed(self.uv_sets[texture.uv_set], texture)

    def only(self, rows: np.ndarray) -> "Part":
        uv_sets = {number: uv[rows] for number, uv in self.uv_sets.items()}
        return Part(self.corners[rows], uv_sets, self.colors[rows], self.normals[rows], self.material)


class Model(NamedTuple):
    parts: list[Part]
    files: list[Path]
    """The model's own, and all that it names."""
    warnings: list[str]


def transformed(uv: np.ndarray, texture: Texture) -> np.ndarray:
    matrix = np.array(texture.transform, np.float32).reshape(2, 3)
    return uv @ matrix[:, :2].T + matrix[:, 2]


def make_part(
    corners: np.ndarray,
    uv: Mapping[int, np.ndarray] | np.ndarray | None = None,
    colors: np.ndarray | None = None,
    normals: np.ndarray | None = None,
    material: Material | None = None,
) -> Part:
    """What is None takes no memory. `colors` may have one row for each triangle."""
    count, uv_sets = len(corners), {0: uv} if isinstance(uv, np.ndarray) else uv or {}
    return Part(
        corners,
        {number: _finite(each) for number, each in uv_sets.items()},
        np.broadcast_to(np.float32(1) if colors is None else _finite(colors).clip(0, 1), (count, 3, 4)),
        np.broadcast_to(np.float32(0) if normals is None else _finite(normals), (count, 3, 3)),
        material or (PLAIN if colors is None else UNTINTED),
    )


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)


def check_indices(indices: np.ndarray, count: int, what: str = "vertex", least: int = 0) -> None:
    if indices.size and not least <= indices.min() <= indices.max() < count:
        raise ValueError(f"a face names a {what} that is not among its {count}")


def check_size(triangles: int) -> None:
    if triangles > MOST_TRIANGLES:
        raise ValueError(f"it has {triangles:,} triangles, and the limit is {MOST_TRIANGLES:,}")


def check_inflated(size: int) -> None:
    if size > MOST_INFLATED_BYTES:
        raise ValueError(f"it would inflate to {size:,} bytes, and the limit is {MOST_INFLATED_BYTES:,}")


def rgba(values: np.ndarray) -> np.ndarray:
    """[..., 4] from 0 to 1, of three or four columns. Those that pass 1 by more than rounding count to 255."""
    is_wide = values.dtype.kind == "u" and values.itemsize == 2 and values.max(initial=0) > 255
    counts_to_255 = values.dtype.kind != "f" or np.nan_to_num(values).max(initial=0) > 1.5
    colors = np.ones((*values.shape[:-1], 4), np.float32)
    colors[..., : values.shape[-1]] = np.nan_to_num(values / (65535 if is_wide else 255 if counts_to_255 else 1), nan=1)
    return colors


def grouped(numbers: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct number, with the rows that have it."""
    order = numbers.argsort(kind="stable")
    distinct, firsts = np.unique(numbers[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))
