"""The 256 cases of marching cubes, from one rule: on each side of a cell, corners above the level are kept apart.

A side's segments depend on its own four corners alone, so neighbouring cells agree, and the surface has no cracks.

Bit `axis` of a corner's number is its place along that axis. Edge `4 * axis + k` runs along that axis, and bits 0 and 1
of k are its places along the next axis and the one after. Side `2 * axis + place` lies across that axis.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

Triangle = tuple[int, int, int]


def edge_ends(edge: int) -> tuple[int, int]:
    axis, k = divmod(edge, 4)
    start = (k & 1) << (axis + 1) % 3 | (k >> 1) << (axis + 2) % 3
    return start, start | 1 << axis


def _round_side(side: int) -> list[int]:
    """Its corners, counter-clockwise as seen from outside the cell."""
    axis, place = divmod(side, 2)
    corners = [place << axis | u << (axis + 1) % 3 | v << (axis + 2) % 3 for u, v in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return corners if place else corners[::-1]


_EDGES = {frozenset(edge_ends(edge)): edge for edge in range(12)}
_CORNERS_OF_SIDES = [_round_side(side) for side in range(6)]
_EDGES_OF_SIDES = [[_EDGES[frozenset((c[i], c[(i + 1) % 4]))] for i in range(4)] for c in _CORNERS_OF_SIDES]
_MIDDLES = np.array([[sum(end >> axis & 1 for end in edge_ends(edge)) for axis in range(3)] for edge in range(12)])


def patches(case: int) -> list[list[int]]:
    """The loops of crossed edges, counter-clockwise as seen from above the level. Bit c of `case` is corner c below."""
    following = {}
    for corners, edges in zip(_CORNERS_OF_SIDES, _EDGES_OF_SIDES, strict=True):
        is_below = [case >> corner & 1 for corner in corners * 2]
        for i in range(4):
            if is_below[i] and not is_below[i + 1]:  # the side's border comes up here, until it goes below again
                following[edges[(is_below.index(1, i + 1) - 1) % 4]] = edges[i]
    loops = []
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        loops.append(loop)
    return loops


def triangles(case: int, parts_below: bool = False) -> list[Triangle]:
    """Each patch is cut so that no diagonal lies in a side, where the next cell could lay the same one."""
    if parts_below:  # the opposite rule, which is that of the classic table
        return [(c, b, a) for a, b, c in triangles(255 - case)]
    return [each for loop in patches(case) for each in max(_triangulations(loop), key=_area)]


def _triangulations(loop: list[int]) -> Iterator[list[Triangle]]:
    if len(loop) < 3:
        yield []
    for apex in range(1, len(loop) - 1):
        parts = loop[: apex + 1], loop[apex:]
        if not any(len(part) > 2 and {part[0], part[-1]} <= {*side} for part in parts for side in _EDGES_OF_SIDES):
            for before, after in itertools.product(*map(_triangulations, parts)):
                yield [*before, (loop[0], loop[apex], loop[-1]), *after]


@functools.cache
def _triangle_area(triangle: Triangle) -> float:
    a, b, c = _MIDDLES[list(triangle)]
    return float(np.linalg.norm(np.cross(b - a, c - a)))


def _area(cut: list[Triangle]) -> float:
    return round(sum(map(_triangle_area, cut)), 9)


def tunnel(case: int) -> int | None:
    """The side that one patch passes twice, if there is one.

    Where the next cell's patch does so too, their dual vertices would be joined by two edges. Both cells then take the
    opposite case, which has the same crossings (Wenger, "Isosurfaces", 2013).
    """
    loops = [set(loop) for loop in patches(case)]
    return next((side for side, edges in enumerate(_EDGES_OF_SIDES) if any({*edges} <= loop for loop in loops)), None)


def _packed(values: list[int], bits: int) -> int:
    return sum(value << bits * place for place, value in enumerate(values))


@functools.cache
def case_table(device: torch.device, parts_below: bool) -> Tensor:
    """int64 [256, 2], which `Case` in isosurface.h unpacks."""
    rows = []
    for case in range(256):
        masks, side = [sum(1 << edge for edge in loop) for loop in patches(case)], tunnel(case)
        corners = [edge for triangle in triangles(case, parts_below) for edge in triangle]
        rows.append([_packed(corners, 4), _packed(masks, 12) | (0 if side is None else side + 1) << 48])
    return torch.tensor(rows, device=device)
