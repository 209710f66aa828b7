"""A closed shell round any surface."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, floats, op, output, untraced
from any3d.op.arguments import integer
from any3d.runtime import Program, empty, zeros
from any3d.surface.build_bvh import TREE, Bvh, parts_of
from any3d.surface.dual_grid_quads import dual_grid_quads, is_first_shorter, split_quads, voxel_sites
from any3d.surface.inputs import Surface, check_number
from any3d.surface.keep_faces import keep_faces
from any3d.surface.queries import snap

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "remesh"
_FINEST = 2**14
_SIDE, _DIAGONAL = 1.01, 1.74  # of a cell, with room for rounding


@untraced
def remesh(
    bvh: Bvh,
    resolution: int,
    *,
    band: float = 1.0,
    project: float = 0.0,
    centre: Sequence[float] | Tensor | None = None,
    size: float | None = None,
) -> Surface:
    """The surface that lies `band` cells from that of `bvh`, on both sides, by surface nets on a sparse grid.

    It is closed and faces outward, whatever the holes and winding of the source. A closed source gets an inner and an
    outer shell. An edge may have four faces where two sheets nearly touch. Time and memory grow with the area in cells.

    Args:
        resolution: The number of cells along each side of the grid, at most 16,384.
        band: Below 0.5, the shell can fall between the grid's points and have gaps.
        project: Moves each vertex this share of the way to the closest point of the source.
        centre: Of the grid, which is a cube. By default, that of the source's box.
        size: The side of the grid. By default it holds the whole shell. A shell that it cuts is open there.
    """
    bvh, resolution = parts_of(_OP, bvh), integer(_OP, "resolution", resolution)
    if not len(bvh.corners):
        return Surface(bvh.corners.new_empty(0, 3), bvh.links.new_empty(0, 3))
    root = bvh.boxes[0].view(2, 2, 3)
    low, high = root[:, 0].amin(0), root[:, 1].amax(0)
    middle = (low + high) / 2 if centre is None else torch.as_tensor(centre, dtype=torch.float32, device=low.device)
    if size is None:
        check_number(_OP, "resolution", resolution, math.floor(2 * band + 3), _FINEST)
        size = 2 * float((high - middle).maximum(middle - low).max()) * resolution / (resolution - 2 * band - 2)
    vertices, faces = Remesh.call(*bvh[:3], middle, float(size), resolution, float(band))
    return Surface(vertices.lerp(snap(bvh, vertices), float(project)) if project else vertices, faces)


@op(
    _OP,
    **TREE,
    centre=floats("3"),
    size=float,
    resolution=int,
    band=1.0,
    returns={"vertices": output("?vertices 3"), "faces": output("?faces 3", torch.int32)},
)
class Remesh(Op):
    def measure(self) -> None:
        check_number(_OP, "resolution", self.resolution, 1, _FINEST)
        check_number(_OP, "band", self.band, 0, self.resolution)
        check_number(_OP, "size", self.size, 1e-15, 1e15)

    def forward(self, boxes: Tensor, links: Tensor, corners: Tensor, centre: Tensor) -> dict[str, Tensor]:
        cells, offsets, crossed = _crossed_cells(*self.sample(boxes, links, corners, centre), self.resolution)
        quads = dual_grid_quads(cells, crossed)
        vertices = (cells - self.resolution / 2 + offsets) * (self.size / self.resolution) + centre.detach()
        del cells, offsets, crossed
        return keep_faces(vertices, split_quads(quads, is_first_shorter(vertices, quads)))._asdict()

    def sample(self, boxes: Tensor, links: Tensor, corners: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """The blocks of 2 x 2 x 2 points that hold every corner of a cell on the shell, and their points' values."""
        tree, cell = (boxes, links, corners, self.nodes, self.triangles), self.size / self.resolution
        blocks, points = zeros(1, 3, dtype=torch.int32, device=self.device), 1 << (self.resolution.bit_length() - 1)
        while True:
            # A distance changes no faster than its point moves. So a block past this holds no corner of a cell on the
            # shell, and a point past it is at the end of no edge that the shell crosses.
            most = _DIAGONAL * (1 + (points - 1) / 2) if points > 1 else _SIDE
            values = empty(8 * len(blocks), device=self.device)
            grid = points, self.resolution, cell, self.band, most
            _KERNELS.launch("remesh_sample", len(values), *tree, blocks, centre, values, len(values), *grid)
            if points == 1:
                return blocks, values
            blocks, points = _children(blocks, values.abs() <= most), points // 2


def _children(blocks: Tensor, is_chosen: Tensor) -> Tensor:
    chosen = is_chosen.nonzero().view(-1)
    children = empty(len(chosen), 3, dtype=torch.int32, device=blocks.device)
    _KERNELS.launch("remesh_children", len(chosen), blocks, chosen, children, len(chosen))
    return children


def _crossed_cells(blocks: Tensor, values: Tensor, resolution: int) -> tuple[Tensor, Tensor, Tensor]:
    """The dual grid of the shell, with signed flags."""
    table, device = voxel_sites(blocks).as_voxels(), blocks.device
    is_crossed = empty(len(values), dtype=torch.bool, device=device)
    _KERNELS.launch("remesh_cells", len(values), blocks, values, is_crossed, len(values), resolution, **table)
    cells = _children(blocks, is_crossed)
    offsets, crossed = empty(len(cells), 3, device=device), empty(len(cells), 3, dtype=torch.int8, device=device)
    _KERNELS.launch("remesh_vertices", len(cells), cells, values, offsets, crossed, len(cells), **table)
    return cells, offsets, crossed
