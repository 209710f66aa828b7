"""Isosurfaces, cell by cell. The tests hold the cases of cube_cases.py to the properties that they must have."""

import functools
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.surface import cube_cases
from any3d.surface.isosurface import DualMarchingCubes, MarchingCubes

Place = tuple[int, ...]
Edge = tuple[Place, int]  # where it starts, and its axis


def _moved(place: Place, corner: int, by: int = 1) -> Place:
    return tuple(at + by * (corner >> axis & 1) for axis, at in enumerate(place))


def _edge(cell: Place, number: int) -> Edge:
    return _moved(cell, cube_cases.edge_ends(number)[0]), number // 4


class _Grid:
    def __init__(self, values: Tensor, offsets: Tensor | None, level: float, closed: bool, nan: float) -> None:
        offsets = values.new_zeros(*values.shape, 3) if offsets is None else offsets
        self.heights = F.pad(values - level, [int(closed)] * 6, value=1)
        points = torch.cartesian_prod(*map(torch.arange, self.heights.shape)).view(*self.heights.shape, 3)
        self.points = points - int(closed) + F.pad(offsets, [0, 0] + [int(closed)] * 6)
        below = (self.heights.nan_to_num(nan) < 0).numpy()
        cells = itertools.product(*(range(side - 1) for side in below.shape))
        self.cases = {cell: sum(int(below[_moved(cell, c)]) << c for c in range(8)) for cell in cells}

        starts = itertools.product(*map(range, below.shape))
        edges = [(start, axis) for start in starts for axis in range(3) if start[axis] + 1 < below.shape[axis]]
        self.crossed = [
            edge
            for edge, low, high in zip(edges, *self.at_ends(self.heights, edges).tolist(), strict=True)
            if min(low, high) < 0 <= max(low, high) and low + high == low + high
        ]

    def at_ends(self, values: Tensor, edges: list[Edge]) -> Tensor:
        ends = [[start for start, _ in edges], [_moved(start, 1 << axis) for start, axis in edges]]
        return values[torch.tensor(ends, dtype=torch.int64).view(2, -1, 3).unbind(2)]

    def crossings(self, edges: list[Edge]) -> Tensor:
        heights, (start, end) = self.at_ends(self.heights, edges), self.at_ends(self.points, edges)
        low, high = heights.where(~heights.isnan().any(0), heights.new_tensor([[1], [0]]))
        return start.lerp(end, (low / (low - high))[:, None])


def marching_cubes(
    values: Tensor, offsets: Tensor | None = None, level: float = 0.0, closed: bool = False
) -> tuple[Tensor, Tensor]:
    grid = _Grid(values, offsets, level, closed, nan=1)
    rows, triangles = {edge: row for row, edge in enumerate(grid.crossed)}, functools.cache(cube_cases.triangles)
    faces = [
        [rows.get(_edge(cell, e), -1) for e in each] for cell, signs in grid.cases.items() for each in triangles(signs)
    ]
    return grid.crossings(grid.crossed), torch.tensor([face for face in faces if -1 not in face]).view(-1, 3)


def dual_marching_cubes(
    values: Tensor, offsets: Tensor | None = None, level: float = 0.0, closed: bool = False, corners: int = 3
) -> tuple[Tensor, Tensor]:
    grid, quads = _Grid(values, offsets, level, closed, nan=-1), []
    for start, axis in grid.crossed:
        after, last = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
        cells = [_moved(start, corner, -1) for corner in (0, after, after | last, last)]
        if all(cell in grid.cases for cell in cells):
            quad = [(cell, next(n for n, p in enumerate(_patches(grid, cell)) if (start, axis) in p)) for cell in cells]
            quads.append(quad if grid.heights[start] < 0 else quad[:1] + quad[:0:-1])
    rows = {patch: row for row, patch in enumerate(sorted({patch for quad in quads for patch in quad}))}
    vertices = torch.stack([grid.crossings(_patches(grid, cell)[number]).mean(0) for cell, number in rows])
    faces = torch.tensor([[rows[patch] for patch in quad] for quad in quads])
    if corners == 4:
        return vertices, faces
    cuts = faces[:, [[[0, 1, 2], [0, 2, 3]], [[0, 1, 3], [1, 2, 3]]]]
    sides = F.normalize(vertices[cuts] - vertices[cuts].roll(1, 3), dim=4)
    cosines = -(sides * sides.roll(1, 3)).sum(4).flatten(2).amin(2)
    return vertices, cuts[torch.arange(len(cuts)), cosines.argmin(1)].flatten(0, 1)


def _patches(grid: _Grid, cell: Place) -> list[list[Edge]]:
    signs = grid.cases[cell]
    if (side := cube_cases.tunnel(signs)) is not None:
        beside = grid.cases.get(_moved(cell, 1 << side // 2, 1 if side % 2 else -1), 0)
        signs = signs if cube_cases.tunnel(beside) is None else 255 - signs
    return [[_edge(cell, edge) for edge in loop] for loop in cube_cases.patches(signs)]


def _noise(twin: Callable[..., tuple[Tensor, Tensor]]) -> Sample:
    """With an unknown value. The seed is fixed, since a quad's two cuts can be within rounding of each other."""
    random = torch.Generator().manual_seed(0)
    values, offsets = torch.randn(3, 4, 5, generator=random), 0.1 * torch.randn(3, 4, 5, 3, generator=random)
    values[1, 1, 1] = torch.nan
    return Sample({"values": values, "offsets": offsets, "level": 0.1, "closed": True}, twin)


case(MarchingCubes)(lambda: _noise(marching_cubes))
case(DualMarchingCubes)(lambda: _noise(dual_marching_cubes))
