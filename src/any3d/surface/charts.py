"""Grouping faces into connected charts that each face roughly one way."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Op, op, output
from any3d.primitives.hash_set import empty_hash_set
from any3d.runtime import Program, empty_like, zeros
from any3d.surface.components import label_parts
from any3d.surface.inputs import FACES, VERTICES, check_faces, check_number
from any3d.surface.normals import face_crosses, unit
from any3d.surface.pair_edges import NO_EDGE, pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_MOST_MERGES = 256


def charts(
    vertices: Tensor,
    faces: Tensor,
    max_angle: float = math.pi / 4,
    *,
    rounds: int = 1,
    refinements: int = 0,
    smoothness: float = 1.0,
    area_weight: float = 0.0,
    border_weight: float = 1e-4,
) -> Tensor:
    """int32 [faces]: the chart of each face, numbered from 0. Charts are connected, as `components` are.

    Every face starts as a chart. Two neighbours merge when each is the other's cheapest, and the cost is at most
    `max_angle`. The cost is the half angle of the cone round both their cones of normals, plus `area_weight` times
    their area, plus `border_weight` times the square of their border with other charts over that area. The result
    repeats for the same input.

    Args:
        rounds: How often to merge, refine, and split charts that have come apart.
        refinements: The steps in a round at which faces may change to a neighbour's chart. A face takes the one with
            the largest cosine to its normal, plus `smoothness` times the length of edge that it shares with that chart.
    """
    weights = float(smoothness), float(area_weight), float(border_weight)
    return Charts.call(vertices, faces, float(max_angle), rounds, refinements, *weights)


class Rules(NamedTuple):
    """Those of `charts`, for a surface with an area of 1."""

    max_angle: float
    max_cost: float
    max_radius: float
    """Of the ball round a chart that is not round itself."""
    area_weight: float
    border_weight: float
    smoothness: float
    refinements: int
    rounds: int


@op(
    "charts",
    vertices=VERTICES,
    faces=FACES,
    max_angle=float,
    rounds=1,
    refinements=0,
    smoothness=1.0,
    area_weight=0.0,
    border_weight=1e-4,
    returns={"labels": output("face_count", torch.int32)},
)
class Charts(Op):
    def measure(self) -> None:
        for name in "max_angle", "rounds", "refinements":
            check_number(self.name, name, getattr(self, name))

    def forward(self, vertices: Tensor, faces: Tensor) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        side = min(math.sqrt(total_area(vertices, faces)), 1e15) or 1.0
        weights = self.area_weight * side**2, self.border_weight, self.smoothness * side
        rules = Rules(self.max_angle, self.max_angle, math.inf, *weights, self.refinements, self.rounds)
        return {"labels": grow_charts(vertices.detach() / side, faces, pair_edges(faces), rules)[0]}


def total_area(vertices: Tensor, faces: Tensor) -> float:
    return float(face_crosses(vertices.detach(), faces).double().norm(dim=1).sum()) / 2


def within_charts(partners: Tensor, labels: Tensor) -> Tensor:
    """The result of `pair_edges`, with the edges between charts cut."""
    return partners.masked_fill(labels[partners.clamp(min=0) // 3] != labels[:, None], NO_EDGE)


def grow_charts(vertices: Tensor, faces: Tensor, partners: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    """For each face: its chart, and the axis of that chart's cone, from which no normal strays past `max_angle`."""
    count = len(faces)
    rows = torch.arange(count, dtype=torch.int32, device=faces.device)
    centres = vertices[faces].mean(1).nan_to_num(0, 0, 0)
    bounds = F.pad(torch.stack([unit(face_crosses(vertices, faces)), centres], 1), (0, 1))
    parts, firsts = rows, rows
    for _ in range(rules.rounds if count else 0):
        labels = firsts[parts]
        bounds = _merge(vertices, faces, labels, partners, bounds, rules)
        for step in range(rules.refinements):
            limits, refined = (rules.max_angle, rules.smoothness, step, count), empty_like(labels, labels.device)
            _KERNELS.launch("charts_refine", count, vertices, faces, labels, partners, bounds, refined, *limits)
            labels = refined
        parts, is_first = label_parts(within_charts(partners, labels))
        firsts, bounds = rows[is_first], bounds[labels]
    return parts, bounds[:, 0, :3]


def _merge(vertices: Tensor, faces: Tensor, labels: Tensor, partners: Tensor, bounds: Tensor, rules: Rules) -> Tensor:
    """Merges the charts of `labels` in place, and gives their bounds."""
    count, device, pairs = len(faces), faces.device, faces.numel() // 2
    bounds[..., 3] = 0
    tallies = F.pad(zeros(count, 2, dtype=torch.int64, device=device), (0, 1), value=-1)
    successors, limits = labels.clone(), (rules.max_angle, rules.max_radius)
    spare_bounds, spare_tallies = empty_like(bounds, device), empty_like(tallies, device)
    for number in itertools.count():
        report = zeros(2, dtype=torch.int32, device=device)
        _KERNELS.launch("charts_measure", count, vertices, faces, labels, successors, bounds, tallies, count)
        keys, bits = empty_hash_set(pairs, device)
        borders = zeros(len(keys), dtype=torch.int64, device=device)
        table = tallies, keys, borders, bits, 3 * count
        _KERNELS.launch("charts_borders", 3 * count, vertices, faces, labels, partners, *table)
        costs = rules.max_cost, rules.area_weight, rules.border_weight
        _KERNELS.launch("charts_pick", len(keys), keys, borders, bounds, tallies, report, *limits, *costs, len(keys))
        following = successors, spare_bounds, spare_tallies
        _KERNELS.launch("charts_merge", count, labels, bounds, tallies, *following, report, *limits, count)
        pairs, has_merged = report.tolist()
        if not has_merged or number == _MOST_MERGES:
            break
        bounds, tallies, spare_bounds, spare_tallies = spare_bounds, spare_tallies, bounds, tallies
    return bounds
