"""Dual grids and shells, on dense grids."""

import itertools

import torch
from torch import Tensor

from any3d import surface
from any3d.op.cases import Sample, case
from any3d.surface.dual_grid_quads import DualGridQuads
from any3d.surface.mesh_to_dual_grid import MeshToDualGrid
from any3d.surface.remesh import Remesh
from any3d.surface.twins import queries, topology
from any3d.surface.twins.scene import area_and_volume, torus

_STEPS = torch.eye(3, dtype=torch.int64)


def _cells(*shape: int) -> Tensor:
    return torch.cartesian_prod(*map(torch.arange, shape))


def _round_edge(axis: int) -> Tensor:
    """From a voxel to the four that share its far edge along an axis."""
    before, after = _STEPS[axis - 1], _STEPS[axis - 2]
    return torch.stack([0 * before, before, before + after, after])


def dual_grid_quads(coords: Tensor, crossed: Tensor) -> Tensor:
    rows, quads = {tuple(cell): row for row, cell in enumerate(coords.tolist())}, []
    for row, axis in crossed.nonzero().tolist():
        quad = [rows.get(tuple(cell)) for cell in (coords[row] + _round_edge(axis)).tolist()]
        if None not in quad:
            quads.append(quad[:1] + quad[:0:-1] if crossed[row, axis].item() < 0 else quad)
    return torch.tensor(quads, dtype=torch.int64).view(-1, 4)


def _touches(corners: Tensor, cells: Tensor) -> Tensor:
    """[cells]: whether no axis separates a triangle or a segment from each unit cube."""
    sides, axes = corners.roll(1, 0) - corners, _STEPS.double()
    tried = torch.cat([axes, sides[:1].cross(sides[1:2], 1), sides[:, None].cross(axes[None], 2).flatten(0, 1)])
    shadows, radii = (corners - cells[:, None] - 0.5) @ tried.T, tried.abs().sum(1) / 2
    return ((shadows.amin(1) <= radii) & (shadows.amax(1) >= -radii)).all(1)


def _least_in_box(matrices: Tensor, vectors: Tensor, sides: Tensor) -> Tensor:
    """Minimises x·Ax - 2b·x along one axis after another."""
    x = torch.zeros_like(vectors)
    for _, axis in itertools.product(range(1500), range(3)):
        step = (vectors[:, axis] - (matrices[:, axis] * x).sum(1)) / matrices[:, axis, axis]
        x[:, axis] = (x[:, axis] + step).clamp(0, float(sides[axis]))
    return x


def mesh_to_dual_grid(
    vertices: Tensor,
    faces: Tensor,
    voxel_size: Tensor,
    shape: tuple[int, ...],
    face_weight: float = 1.0,
    boundary_weight: float = 1.0,
    regularization: float = 0.1,
) -> tuple[Tensor, Tensor, Tensor]:
    cells, strides = _cells(*shape), torch.tensor([shape[1] * shape[2], shape[2], 1])
    matrices, vectors = vertices.new_zeros(len(cells), 3, 3), vertices.new_zeros(len(cells), 3)
    crossed, identity = torch.zeros(len(cells), 3, dtype=torch.bool), _STEPS.double()
    is_used = crossed[:, 0].clone()

    def pull(rows: Tensor, matrix: Tensor, point: Tensor) -> None:
        matrices[rows] += matrix
        vectors[rows] += (point - cells[rows] * voxel_size) @ matrix

    for triangle in vertices[faces]:
        normal = torch.nn.functional.normalize(torch.linalg.cross(*(triangle[1:] - triangle[0])), dim=0)
        pull(_touches(triangle / voxel_size, cells), face_weight * normal.outer(normal), triangle[0])
        for axis in range(3):
            starts, step = (cells + 1 - _STEPS[axis]) * voxel_size, identity[axis] * voxel_size
            depths, hits = queries.cast_rays(triangle[None], starts, step.expand_as(starts))
            is_inner = (cells + 1 - _STEPS[axis] < torch.tensor(shape)).all(1)
            for row in ((depths > 0) & (depths < 1) & is_inner).nonzero()[:, 0]:
                rows = row + _round_edge(axis) @ strides
                pull(rows, normal.outer(normal) + regularization * identity, hits[row])
                crossed[row, axis], is_used[rows] = True, True
    for ends in vertices[topology.boundaries(faces)[0].long()]:
        along = torch.nn.functional.normalize(ends[1] - ends[0], dim=0)
        pull(_touches(ends / voxel_size, cells), boundary_weight * (identity - along.outer(along)), ends[0])
    return cells[is_used], _least_in_box(matrices[is_used], vectors[is_used], voxel_size) / voxel_size, crossed[is_used]


def remesh(corners: Tensor, centre: Tensor, size: float, resolution: int, band: float = 1.0) -> tuple[Tensor, Tensor]:
    cell, n, cells = size / resolution, resolution + 1, _cells(*[resolution] * 3)
    points = (_cells(n, n, n) - resolution / 2) * cell + centre
    values = (queries.closest_point(corners, points)[0] / cell - band).view(n, n, n)
    sums, crossed = cells.new_zeros(len(cells), 4).double(), torch.zeros_like(cells)
    for axis in range(3):
        for start in _round_edge(axis):
            first, second = (values[tuple((cells + at).T)] for at in (start, start + _STEPS[axis]))
            crossing = start + _STEPS[axis] * (first / (first - second))[:, None]
            sums += torch.nn.functional.pad(crossing, (0, 1), value=1).where(((first < 0) != (second < 0))[:, None], 0)
            if start.sum() == 2:
                crossed[:, axis] = (second < 0).long() - (first < 0).long()
    vertices = (cells + sums[:, :3] / sums[:, 3:] - resolution / 2) * cell + centre
    used, quads = dual_grid_quads(cells, crossed).unique(return_inverse=True)
    diagonals = (vertices[used][quads[:, :2]] - vertices[used][quads[:, 2:]]).norm(dim=2)
    quads = quads.where(diagonals[:, :1] <= diagonals[:, 1:], quads.roll(1, 1))
    return vertices[used], quads[:, [0, 1, 2, 0, 2, 3]].view(-1, 3)


def unordered(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """What a mesh is, whatever the order of its vertices and faces."""
    return vertices.sort(0).values, area_and_volume(vertices, faces)


@case(DualGridQuads, tolerance=0.0)
def _quads_case() -> Sample:
    coords = _cells(4, 5, 6)[torch.randperm(120)[:100]].int()
    return Sample({"coords": coords, "crossed": torch.rand(100, 3) < 0.5}, dual_grid_quads)


@case(MeshToDualGrid, tolerance=1e-3)
def _dual_grid_case() -> Sample:
    """An open mesh that sticks out of a grid of uneven voxels. A point's last digits are lost in a flat minimum."""
    vertices, faces = torus(5, 3)
    grid = {"voxel_size": torch.tensor([0.15, 0.2, 0.1]), "shape": (5, 5, 4), "face_weight": 0.5}
    return Sample(
        {"vertices": vertices + torch.tensor([0.41, 0.45, 0.2]), "faces": faces[6:], **grid}, mesh_to_dual_grid
    )


@case(Remesh)
def _remesh_case(device: torch.device) -> Sample:
    tree = surface.build_bvh(*(each.to(device) for each in torus(4, 3))).to("cpu")._asdict()
    del tree["face_ids"]
    grid = {"centre": torch.tensor([0.01, 0.02, 0.03]), "size": 1.2, "resolution": 6, "band": 0.7}
    return Sample(tree | grid, lambda corners, centre: unordered(*remesh(corners, centre, 1.2, 6, 0.7)), unordered)
