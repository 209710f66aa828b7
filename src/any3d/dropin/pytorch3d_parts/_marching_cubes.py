"""`_C.marching_cubes`. On the CPU, pytorch3d's own tests fix the order of the vertices and faces."""

import importlib

import torch
from torch import Tensor

from any3d.dropin import torchmcubes
from any3d.op.arguments import FLOATS, check_tensor, shape_error

_NEAR = 1e-5  # Values, and coordinates, that are closer than this count as equal.
_MOST_TRIANGLES = 5


def marching_cubes(vol: Tensor, isolevel: float) -> tuple[Tensor, Tensor, Tensor]:
    """The caller welds by the third result, and ours are welded already."""
    check_tensor("marching_cubes", "vol", vol, None, FLOATS)
    if vol.ndim != 3:
        raise shape_error("marching_cubes", "vol", "[depth, height, width]", vol)
    extract = _in_table_order if vol.device.type == "cpu" else torchmcubes.marching_cubes
    vertices, faces = extract(vol.detach().float(), isolevel)
    return vertices, faces.long(), torch.arange(len(vertices), device=vol.device)


def _in_table_order(vol: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """Faces come cell by cell, without those that have two corners in one place. Vertices come as faces need them."""
    ends = _edges_of_faces(vol, level)
    corners = _crossings(vol, level, ends)
    # A NaN fails this test too, so an unknown value leaves a hole, as it does in the kernel.
    is_kept = ((corners - corners.roll(1, 1)).abs().amax(2) >= _NEAR).all(1)
    ends, corners = ends[is_kept].flatten(0, 1), corners[is_kept].flatten(0, 1)
    # The sum of an edge's ends is twice its middle, which no other edge shares.
    z, y, x = ends.sum(1).unbind(1)
    edges, uses = ((z * 2 * vol.shape[1] + y) * 2 * vol.shape[2] + x).unique(return_inverse=True)
    first_uses = torch.empty_like(edges).scatter_reduce_(0, uses, torch.arange(len(uses)), "amin", include_self=False)
    first_uses, order = first_uses.sort()
    return corners[first_uses].flip(1), order.argsort()[uses].view(-1, 3)


def _edges_of_faces(vol: Tensor, level: float) -> Tensor:
    """int64 [faces, 3, 2, 3]: for each corner of each face, the (z, y, x) of both ends of the edge that it lies on."""
    tables = importlib.import_module("pytorch3d.ops.marching_cubes_data")  # The caller's own layer has the table.
    steps = [(corner >> 2, corner >> 1 & 1, corner & 1) for corner in range(8)]
    depth, height, width = (max(side - 1, 0) for side in vol.shape)
    is_below, cases = (vol < level).byte(), torch.zeros(depth, height, width, dtype=torch.uint8)
    for bit, corner in enumerate(tables.INDEX):
        z, y, x = steps[corner]
        cases.add_(is_below[z : z + depth, y : y + height, x : x + width], alpha=1 << bit)
    cells = ((cases != 0) & (cases != 255)).nonzero()
    table = torch.tensor([row + [-1] * (3 * _MOST_TRIANGLES - len(row)) for row in tables.FACE_TABLE])
    edges = table.view(-1, _MOST_TRIANGLES, 3)[cases[cells.unbind(1)].long()]
    owners, slots = (edges[..., 0] >= 0).nonzero().unbind(1)
    return cells[owners, None, None] + torch.tensor(steps)[torch.tensor(tables.EDGE_TO_VERTICES)][edges[owners, slots]]


def _crossings(vol: Tensor, level: float, ends: Tensor) -> Tensor:
    """Where each edge has the value `level`. An end that all but has it takes the vertex."""
    first, second = vol[ends.unbind(-1)].unbind(-1)
    share = (level - first) / (second - first)
    share = share.masked_fill((second - level).abs() < _NEAR, 1).masked_fill((first - level).abs() < _NEAR, 0)
    return ends[..., 0, :].float().lerp(ends[..., 1, :].float(), share[..., None])
