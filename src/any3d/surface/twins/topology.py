"""How faces hang together, from a dictionary of the edges."""

import collections
import math
from collections.abc import Iterable

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.surface.boundaries import FindBoundaries
from any3d.surface.components import Components, SplitCreases, SplitNonManifold
from any3d.surface.edges import Edges
from any3d.surface.pair_edges import PairEdges
from any3d.surface.twins.scene import dirty
from any3d.surface.unify_winding import UnifyWinding


def ends_of(rows: list[list[int]], half_edge: int) -> tuple[int, int]:
    face, corner = divmod(half_edge, 3)
    return rows[face][(corner + 1) % 3], rows[face][(corner + 2) % 3]


def half_edges_by_edge(faces: Tensor) -> dict[tuple[int, ...], list[int]]:
    """The edges in sorted order. Faces that repeat a vertex have none."""
    rows, found = faces.tolist(), collections.defaultdict(list)
    for half_edge in range(faces.numel()):
        if len(set(rows[half_edge // 3])) == 3:
            found[tuple(sorted(ends_of(rows, half_edge)))].append(half_edge)
    return dict(sorted(found.items()))


def _pairs(faces: Tensor) -> list[list[int]]:
    return [halves for halves in half_edges_by_edge(faces).values() if len(halves) == 2]


def _sets(count: int, links: Iterable[Iterable[int]]) -> Tensor:
    labels = torch.arange(count)
    for link in links:
        low, high = sorted(labels[list(link)].tolist())
        labels[labels == high] = low
    return labels.unique(return_inverse=True)[1]


def pair_edges(faces: Tensor) -> Tensor:
    partners = torch.full((faces.numel(),), -3)
    for halves in half_edges_by_edge(faces).values():
        partners[halves] = torch.tensor(halves[::-1] if len(halves) == 2 else -min(len(halves), 2))
    return partners.view(-1, 3)


def edges(faces: Tensor) -> tuple[Tensor, Tensor]:
    return faces[:, [0, 1, 1, 2, 2, 0]].view(-1, 2).sort(1).values.unique(dim=0, return_counts=True)


def components(faces: Tensor) -> Tensor:
    return _sets(len(faces), ((first // 3, second // 3) for first, second in _pairs(faces)))


def split_non_manifold(faces: Tensor) -> tuple[Tensor, Tensor]:
    return _fans(faces, _pairs(faces))


def split_creases(vertices: Tensor, faces: Tensor, angle: float) -> tuple[Tensor, Tensor]:
    a, b, c = vertices[faces].unbind(1)
    normals = torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    return _fans(faces, [[p, q] for p, q in _pairs(faces) if normals[p // 3] @ normals[q // 3] >= math.cos(angle)])


def _fans(faces: Tensor, pairs: list[list[int]]) -> tuple[Tensor, Tensor]:
    rows = faces.tolist()
    links = [
        [half // 3 * 3 + rows[half // 3].index(vertex) for half in pair]
        for pair in pairs
        for vertex in ends_of(rows, pair[0])
    ]
    fans = _sets(faces.numel(), links)
    return faces.new_zeros(len(fans.unique())).index_copy(0, fans, faces.flatten()), fans.view(-1, 3)


def unify_winding(faces: Tensor) -> Tensor:
    """For surfaces with two sides."""
    rows, partners, turned = faces.tolist(), pair_edges(faces).flatten().tolist(), {}
    for first in range(len(rows)):
        waiting = [(first, False)]
        while waiting:
            face, is_turned = waiting.pop()
            if face not in turned:
                turned[face] = is_turned
                for own in range(3 * face, 3 * face + 3):
                    if (other := partners[own]) >= 0:
                        waiting.append((other // 3, is_turned != (ends_of(rows, own) == ends_of(rows, other))))
    return faces[:, [0, 2, 1]].where(torch.tensor([turned[face] for face in range(len(rows))])[:, None].bool(), faces)


def boundaries(faces: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rows, by_edge = faces.tolist(), half_edges_by_edge(faces)
    ends = [ends_of(rows, halves[0]) for halves in by_edge.values() if len(halves) == 1]
    crowded = {vertex for edge, halves in by_edge.items() if len(halves) > 2 for vertex in edge}
    meeting = {vertex: [i for i, edge in enumerate(ends) if vertex in edge] for edge in ends for vertex in edge}
    joints = {vertex: pair for vertex, pair in meeting.items() if len(pair) == 2 and vertex not in crowded}
    neighbours = [sum(joints[at]) - i if at in joints else -1 for i, edge in enumerate(ends) for at in edge]
    chains = _sets(len(ends), list(joints.values()))
    is_loop = torch.ones(len(chains.unique()), dtype=torch.bool)
    for at_vertex in meeting.values():
        names, counts = chains[at_vertex].unique(return_counts=True)
        is_loop[names[counts == 1]] = False
    return torch.tensor(ends).view(-1, 2), torch.tensor(neighbours).view(-1, 2), chains, is_loop


for _op, _twin in (
    (PairEdges, pair_edges),
    (Edges, edges),
    (Components, components),
    (UnifyWinding, unify_winding),
    (FindBoundaries, boundaries),
):
    case(_op, tolerance=0.0)(lambda twin=_twin: Sample({"faces": dirty().faces}, twin))

case(SplitNonManifold, tolerance=0.0)(lambda: Sample(dirty()._asdict(), split_non_manifold))
case(SplitCreases, tolerance=0.0)(lambda: Sample({**dirty()._asdict(), "angle": 0.7}, split_creases))
