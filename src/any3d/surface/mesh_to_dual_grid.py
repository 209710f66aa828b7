"""From a mesh to the flexible dual grid of "Native and Compact Structured Latents for 3D Generation" (2025)."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, floats, op, output
from any3d.op.arguments import FLOATS, check_tensor
from any3d.primitives.hash_set import empty_hash_set
from any3d.primitives.lists import OrderedLists
from any3d.runtime import Program, empty, zeros
from any3d.sparse import Sites
from any3d.sparse.window import PerAxis, per_axis
from any3d.surface.inputs import FACES, VERTICES, check_faces, check_number
from any3d.surface.pair_edges import pair_edges

LARGEST_GRID = 2**20

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "mesh_to_dual_grid"
_LISTS, _SUMS = 4, 13


class DualGrid(NamedTuple):
    """A surface as sparse voxels. It stores no inside, so it also holds open and non-manifold surfaces."""

    coords: Tensor
    """int32 [voxels, 3]."""
    offsets: Tensor
    """[voxels, 3]: the place of each voxel's vertex, in voxels from its low corner."""
    crossed: Tensor
    """bool [voxels, 3]: whether the surface crosses the voxel's edge along each axis, at the far side of the others."""


def mesh_to_dual_grid(
    vertices: Tensor,
    faces: Tensor,
    shape: PerAxis,
    voxel_size: float | Sequence[float] | Tensor = 1.0,
    *,
    face_weight: float = 1.0,
    boundary_weight: float = 1.0,
    regularization: float = 0.1,
) -> DualGrid:
    """The four voxels round each inner grid edge that the mesh crosses, in the order of their coordinates.

    The grid starts at the origin. What lies outside it is left out, as are faces that are not finite. A voxel's vertex
    is the point in it that is nearest, in the sum of squares, to the planes of the faces that cross its edges, and to
    what the three weights add. It passes no gradient.

    Args:
        shape: The number of voxels, for all axes or each. At most 2^20.
        voxel_size: For all axes or each.
        face_weight: Of the plane of each face that touches the voxel.
        boundary_weight: Of the line of each open edge that passes through it.
        regularization: Of the mean of the crossings, for each of them.
    """
    check_tensor(_OP, "vertices", vertices, None, FLOATS)
    sides = torch.as_tensor(voxel_size, dtype=torch.float32, device=vertices.device)
    sizes = per_axis(_OP, "shape", shape, 3, 1)
    weights = float(face_weight), float(boundary_weight), float(regularization)
    return DualGrid(*MeshToDualGrid.call(vertices, faces, sides if sides.ndim else sides.expand(3), sizes, *weights))


@op(
    _OP,
    vertices=VERTICES,
    faces=FACES,
    voxel_size=floats("3"),
    shape=tuple,
    face_weight=1.0,
    boundary_weight=1.0,
    regularization=0.1,
    returns={
        "coords": output("?voxels 3", torch.int32),
        "offsets": output("?voxels 3"),
        "crossed": output("?voxels 3", torch.bool),
    },
)
class MeshToDualGrid(Op):
    def measure(self) -> None:
        if len(self.shape) != 3 or not all(1 <= size <= LARGEST_GRID for size in self.shape):
            raise ValueError(f"{_OP}: shape must be three sizes from 1 to {LARGEST_GRID}, got {self.shape}")
        for name in "face_weight", "boundary_weight", "regularization":
            check_number(_OP, name, getattr(self, name), most=1e20)

    def forward(self, vertices: Tensor, faces: Tensor, voxel_size: Tensor) -> dict[str, Tensor]:
        check_faces(_OP, faces, len(vertices))
        if not all(0 < side < math.inf for side in voxel_size.tolist()):
            raise ValueError(f"{_OP}: voxel_size must be finite and above 0, got {voxel_size.tolist()}")
        source, lists = (vertices, faces, voxel_size), _LISTS * len(faces)
        starts = OrderedLists(lists, self.device).count(
            lambda starts: _KERNELS.launch("mesh_to_dual_grid_rows", lists, *source, starts, lists, *self.shape)
        )
        rows = int(starts[-1])
        sites = self.find_voxels(rows, *source, starts, lists, rows)

        count, voxels = sites.count, sites.as_voxels()
        sums, crossed = zeros(count, _SUMS, device=self.device), zeros(count, 3, dtype=torch.bool, device=self.device)
        sweep = *source, starts, lists, rows, sums, crossed, self.face_weight
        _KERNELS.launch("mesh_to_dual_grid_faces", rows, *sweep, **voxels)
        if self.boundary_weight:
            borders = *source, pair_edges(faces), faces.numel(), sums, self.boundary_weight
            _KERNELS.launch("mesh_to_dual_grid_borders", faces.numel(), *borders, **voxels)
        offsets = empty(count, 3, device=self.device)
        _KERNELS.launch("mesh_to_dual_grid_solve", count, sums, voxel_size, offsets, self.regularization, count)
        return {
            "coords": sites.indices[:, 1:].clone(memory_format=torch.contiguous_format),
            "offsets": offsets,
            "crossed": crossed,
        }

    def find_voxels(self, rows: int, vertices: Tensor, *arguments: Tensor | int) -> Sites:
        entries = zeros(1, dtype=torch.int64, device=self.device)
        _KERNELS.launch("mesh_to_dual_grid_find", rows, vertices, *arguments, entries, None, 0, *self.shape)
        keys, bits = empty_hash_set(min(int(entries), math.prod(self.shape)), self.device)
        _KERNELS.launch("mesh_to_dual_grid_find", rows, vertices, *arguments, None, keys, bits, *self.shape)
        return Sites.of_keys(keys, self.shape, 1)
