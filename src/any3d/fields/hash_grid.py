"""The multiresolution hash encoding of "Instant Neural Graphics Primitives" (Müller and others, 2022)."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from any3d.op import Op, Zeros, op, output, trained
from any3d.op.arguments import INT32_MAX, check_limit, choose, shape_error
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "hash_grid"
_MOST_DIMS, _MOST_FEATURES, _MOST_LEVELS = 4, 8, 128


class Levels(NamedTuple):
    """The grids of an encoding. They and their places in the table are those of tiny-cuda-nn."""

    dims: int = 3
    number: int = 16
    """Of the grids."""
    coarsest: int = 16
    """The number of points along each side of the first grid."""
    growth: float = 2.0
    most_rows: int = 2**19
    """Of the table for one level."""
    is_hashed: bool = True
    """Whether a grid with more points than that is hashed. Otherwise it wraps round."""

    def rows(self) -> int:
        """Those of the whole table."""
        return sum(level[1] for level in layout(self))


@functools.cache
def layout(levels: Levels) -> list[tuple[int, int, int, float]]:
    """For each level: its first row, its rows, its side or 0 if it is hashed, and the scale of its coordinates."""
    if not (1 <= levels.dims <= _MOST_DIMS and 1 <= levels.number <= _MOST_LEVELS and min(levels[2:5]) > 0):
        raise ValueError(
            f"{_OP}: there are 1 to {_MOST_DIMS} dims, 1 to {_MOST_LEVELS} levels and positive sizes, got {levels}"
        )
    found, start = [], 0
    for number in range(levels.number):
        # In float32, since a scale that rounds the other way would change the size of a checkpoint.
        exponent = min(np.float32(number) * np.log2(np.float32(levels.growth)), np.float32(64))
        scale = float(np.exp2(exponent) * np.float32(levels.coarsest) - np.float32(1))
        check_limit(_OP, "the side of a grid", side := math.ceil(scale) + 1, INT32_MAX)
        rows = min(-(-(side**levels.dims) // 8) * 8, levels.most_rows)
        found.append((start, rows, 0 if levels.is_hashed and rows < side**levels.dims else side, scale))
        check_limit(_OP, "the rows of the table", start := start + rows, INT32_MAX)
    return found


def hash_grid(points: Tensor, table: Tensor, levels: Levels, interpolation: str = "linear") -> Tensor:
    """The features of `points` [..., dims], from 0 to 1, as [..., levels * features] with the levels in order.

    A point that is not finite gets zeros. Both tensors get gradients, and those can be differentiated once more.

    Args:
        table: [levels.rows(), features], with at most 8 features.
        interpolation: "linear", or "smoothstep", whose gradient is continuous.
    """
    is_smooth = choose(_OP, "interpolation", interpolation, {"linear": False, "smoothstep": True})
    return HashGrid.call(points, table, *levels, is_smooth)


_INPUTS: dict[str, Any] = {"points": trained("*n dims_given"), "table": trained("rows features")}
_SETTINGS: dict[str, Any] = {**Levels._field_defaults, "is_smooth": False}


class _OnLevels(Op):
    def measure(self) -> None:
        self.levels, self.width = Levels(*(getattr(self, name) for name in Levels._fields)), self.number * self.features
        if self.dims_given != self.dims:
            raise shape_error(self.name, "points", f"[..., {self.dims}]", self.shapes["points"])
        if self.rows != self.levels.rows() or not 1 <= self.features <= _MOST_FEATURES:
            raise shape_error(
                self.name, "table", f"[{self.levels.rows()}, 1 to {_MOST_FEATURES}]", self.shapes["table"]
            )

    def plan(self) -> None:
        rows = [[*level[:3], np.float32(level[3]).view(np.int32)] for level in layout(self.levels)]
        self.layout, self.ahead = torch.tensor(rows, dtype=torch.int32, device=self.device), self.bound(self.name)

    def bound(self, name: str) -> Callable[..., None]:
        kernel = _KERNELS.kernel(name, self.device, DIMS=self.dims, FEATURES=self.features, IS_SMOOTH=self.is_smooth)
        return kernel.bind(self.n.numel() * self.number, count=self.n.numel(), level_count=self.number)


@op(_OP, **_INPUTS, **_SETTINGS, returns={"encoded": output("*n width")})
class HashGrid(_OnLevels):
    backward_is_differentiable = True

    def forward(self, points: Tensor, table: Tensor, encoded: Tensor) -> None:
        self.ahead(points, table, self.layout, encoded)

    def backward(self, wanted: set[str], points: Tensor, table: Tensor, grad_encoded: Tensor) -> dict[str, Tensor]:
        found = HashGridGradients.call(
            points, table, grad_encoded, *self.levels, self.is_smooth, "points" in wanted, "table" in wanted
        )
        return dict(zip(_INPUTS, found, strict=True))


@op(
    "hash_grid_gradients",
    **_INPUTS,
    pulls=trained("*n pulled"),
    **_SETTINGS,
    moves_points=True,
    moves_table=True,
    returns={
        "to_points": output("*n dims_given", when="moves_points"),
        "to_table": output("rows features", when="moves_table"),
    },
)
class HashGridGradients(_OnLevels):
    def measure(self) -> None:
        super().measure()
        if self.pulled != self.width:
            raise shape_error(self.name, "pulls", f"[..., {self.width}]", self.shapes["pulls"])

    def forward(
        self, points: Tensor, table: Tensor, pulls: Tensor, to_points: Zeros | None, to_table: Zeros | None
    ) -> None:
        self.ahead(points, table, self.layout, pulls, to_points, to_table)

    @functools.cached_property
    def back(self) -> Callable[..., None]:
        return self.bound("hash_grid_gradients_backward")

    def backward(
        self,
        points: Tensor,
        table: Tensor,
        pulls: Tensor,
        grad_to_points: Tensor | None,
        grad_to_table: Tensor | None,
        grad_points: Zeros | None,
        grad_table: Zeros | None,
        grad_pulls: Tensor,
    ) -> None:
        self.back(points, table, self.layout, pulls, grad_to_points, grad_to_table, grad_points, grad_table, grad_pulls)
