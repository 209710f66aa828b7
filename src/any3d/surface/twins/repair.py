"""Removing and adding faces. The twins of the removals give the mask of the faces that stay."""

import itertools

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.surface.fill_holes import FillHoles
from any3d.surface.fill_vertices import FillVertices
from any3d.surface.keep_faces import KeepFaces
from any3d.surface.removal import RemoveDegenerateFaces, RemoveDuplicateFaces, RemoveNonManifoldFaces, RemoveSmallParts
from any3d.surface.twins import topology
from any3d.surface.twins.scene import dirty, torus


def keep_faces(faces: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    return faces[keep].unique(return_inverse=True)


def _areas(vertices: Tensor, faces: Tensor) -> Tensor:
    a, b, c = vertices[faces].unbind(1)
    return torch.linalg.cross(b - a, c - a).norm(dim=1) / 2


def remove_duplicate_faces(faces: Tensor) -> Tensor:
    rows = faces.sort(1).values
    return ~(rows[:, None] == rows).all(2).tril(-1).any(1)


def remove_degenerate_faces(vertices: Tensor, faces: Tensor, min_area: float, min_ratio: float) -> Tensor:
    longest = (vertices[faces] - vertices[faces.roll(1, 1)]).square().sum(2).amax(1)
    return (faces != faces.roll(1, 1)).all(1) & (_areas(vertices, faces) >= (min_ratio * longest).clamp(max=min_area))


def remove_small_parts(vertices: Tensor, faces: Tensor, min_area: float) -> Tensor:
    parts = topology.components(faces)
    return parts.bincount(_areas(vertices, faces))[parts] >= min_area


def remove_non_manifold_faces(faces: Tensor) -> Tensor:
    surplus = {half // 3 for halves in topology.half_edges_by_edge(faces).values() for half in halves[2:]}
    return torch.tensor([face not in surplus for face in range(len(faces))])


def fill_holes(vertices: Tensor, faces: Tensor, max_perimeter: float) -> tuple[Tensor, Tensor]:
    ends, _, chains, is_loop = topology.boundaries(faces)
    centres: list[list[float]] = []
    patches = []
    for loop in (ends[chains == chain] for chain in is_loop.nonzero()[:, 0]):
        if vertices[loop].diff(dim=1).norm(dim=2).sum() < max_perimeter:
            patches += [[end, start, len(vertices) + len(centres)] for start, end in loop.tolist()]
            centres.append(vertices[loop].mean((0, 1)).tolist())
    return torch.tensor(centres).view(-1, 3), torch.tensor(patches).view(-1, 3)


@case(KeepFaces, tolerance=0.0)
def _keep_case() -> Sample:
    mesh = dirty()
    return Sample({**mesh._asdict(), "keep": torch.rand(len(mesh.faces)) < 0.3}, keep_faces)


@case(RemoveDegenerateFaces, tolerance=0.0)
def _degenerate_case() -> Sample:
    return Sample({**dirty()._asdict(), "min_area": 0.008, "min_ratio": 0.2}, remove_degenerate_faces)


case(RemoveDuplicateFaces, tolerance=0.0)(lambda: Sample({"faces": dirty().faces}, remove_duplicate_faces))
case(RemoveNonManifoldFaces, tolerance=0.0)(lambda: Sample({"faces": dirty().faces}, remove_non_manifold_faces))
case(RemoveSmallParts, tolerance=0.0)(lambda: Sample({**dirty()._asdict(), "min_area": 1e-3}, remove_small_parts))
case(FillHoles, tolerance=1e-6)(lambda: Sample({**dirty()._asdict(), "max_perimeter": 0.65}, fill_holes))


def fill_vertices(
    vertices: Tensor, faces: Tensor, values: Tensor, known: Tensor, order: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    steps = ((~known).nonzero()[:, 0] if order is None else order).tolist()
    values, known, failures = values.clone(), known.clone(), [0]
    while sum(1 if now != before else -1 for before, now in itertools.pairwise(failures)) > -2:
        failures.append(0)
        for vertex in steps:
            others = faces.roll(-1, 1)[faces == vertex]
            others = others[known[others]]
            if len(others):
                weights = (vertices[others] - vertices[vertex]).norm(dim=1).clamp(min=1e-4) ** -2
                values[vertex], known[vertex] = weights @ values[others] / weights.sum(), True
            else:
                failures[-1] += 1
    return values, known


@case(FillVertices)
def _fill_vertices_case() -> Sample:
    vertices, faces = torus(5, 3)
    known = torch.arange(len(vertices)) >= len(vertices) - 2
    return Sample(
        {"vertices": vertices, "faces": faces, "values": torch.rand(len(vertices), 2), "known": known}, fill_vertices
    )
