"""The encodings. Each turns [batch, dims], from 0 to 1, into [batch, width] with `size` parameters."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import fields
from any3d.op.arguments import INT32_MAX, choose


class Encoder:
    """The identity."""

    size = 0

    def __init__(self, dims: int, config: dict[str, Any]) -> None:
        self.width, self.scale, self.offset = dims, config.get("scale", 1.0), config.get("offset", 0.0)

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        return x * self.scale + self.offset

    def padded(self, encoded: Tensor, width: int) -> Tensor:
        """For a network. A checkpoint has learnt its biases on this padding, so it must be the original's."""
        return F.pad(encoded, (0, width - self.width), value=1)


class _Grid(Encoder):
    def __init__(self, dims: int, config: dict[str, Any]) -> None:
        default_kind = {"densegrid": "dense", "tiledgrid": "tiled"}.get(config["otype"].lower(), "hash")
        kind, coarsest = config.get("type", default_kind).lower(), config.get("base_resolution", 16)
        self.features = config.get("n_features_per_level", 2)
        self.width = config.get("n_features", self.features * config.get("n_levels", 16))
        number = self.width // self.features
        growth = config.get("per_level_scale", (256 / coarsest) ** (1 / max(number - 1, 1)) if kind == "dense" else 2.0)
        sizes = {"hash": 2 ** config.get("log2_hashmap_size", 19), "dense": INT32_MAX, "tiled": coarsest**dims}
        self.levels = fields.Levels(
            dims, number, coarsest, float(growth), choose("tinycudann", "type", kind, sizes), kind == "hash"
        )
        self.size, self.interpolation = (
            self.levels.rows() * self.features,
            config.get("interpolation", "Linear").lower(),
        )
        choose("tinycudann", "hash", config.get("hash", "CoherentPrime").lower(), {"coherentprime": None})
        choose("tinycudann", "interpolation", self.interpolation, {"linear": None, "smoothstep": None})

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        return fields.hash_grid(x, params.view(-1, self.features), self.levels, self.interpolation)

    def padded(self, encoded: Tensor, width: int) -> Tensor:
        return F.pad(encoded, (0, width - self.width))


class _Frequency(Encoder):
    def __init__(self, dims: int, config: dict[str, Any]) -> None:
        self.octaves = config.get("n_frequencies", 12)
        self.width = 2 * dims * self.octaves

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        angles = x[..., None] * (math.pi * 2.0 ** torch.arange(self.octaves, device=x.device))
        return torch.stack([angles.sin(), angles.cos()], 3).flatten(1)


class _Harmonics(Encoder):
    def __init__(self, dims: int, config: dict[str, Any]) -> None:
        if dims != 3:
            raise ValueError(f"tinycudann: SphericalHarmonics takes 3 dimensions, got {dims}")
        self.bands = config.get("degree", 4)
        self.width = self.bands**2

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        """By Legendre's recurrence in z, times the powers of x + iy. A direction is not normalised."""
        (u, v, z), found = (2 * x - 1).unbind(1), {}
        cosine, sine = torch.ones_like(z), torch.zeros_like(z)
        for m in range(self.bands):
            before, legendre = torch.zeros_like(z), torch.full_like(z, (-1) ** m * math.prod(range(1, 2 * m, 2)))
            for n in range(m, self.bands):
                factor = legendre * math.sqrt(
                    (2 * n + 1) / (4 * math.pi) * math.factorial(n - m) / math.factorial(n + m) * (2 if m else 1)
                )
                found[n * n + n - m] = factor * sine
                found[n * n + n + m] = factor * cosine
                before, legendre = legendre, ((2 * n + 1) * z * legendre - (n + m) * before) / (n + 1 - m)
            cosine, sine = u * cosine - v * sine, u * sine + v * cosine
        return torch.stack([found[place] for place in range(self.width)], 1)

    def padded(self, encoded: Tensor, width: int) -> Tensor:
        return F.pad(encoded, (width - self.width, 0), value=1)


_KINDS = dict.fromkeys(["grid", "hashgrid", "densegrid", "tiledgrid"], _Grid)


def encoder_of(dims: int, config: dict[str, Any]) -> Encoder:
    kinds = {**_KINDS, "identity": Encoder, "frequency": _Frequency, "sphericalharmonics": _Harmonics}
    return choose("tinycudann", "the encoding's otype", config.get("otype", "OneBlob").lower(), kinds)(dims, config)
