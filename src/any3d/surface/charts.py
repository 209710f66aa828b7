"""Grouping faces into connected charts that each face roughly one way."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Op, op, output
from any3d.surface.components import label_parts
from any3d.surface.edges import edge_keys
from any3d.surface.inputs import FACES, VERTICES, check_faces, check_number
from any3d.surface.normals import face_crosses, unit
from any3d.surface.pair_edges import NO_EDGE, pair_edges

_MOST_MERGES = 512
_TIE = 1e-5


def charts(
    vertices: Tensor,
    faces: Tensor,
    max_angle: float = math.pi / 4,
    *,
    rounds: int = 1,
    refinements: int = 0,
    smoothness: float = 1.0,
    area_weight: float = 0.0,
    perimeter_weight: float = 1e-4,
) -> Tensor:
    """int32 [faces]: the chart of each face, numbered from 0. Charts are connected, as `components` are.

    Every face starts as a chart. Two neighbours merge when each is the other's cheapest, and the cost is at most
    `max_angle`. The cost is the half angle of the cone round both their cones of normals, plus `area_weight` times
    their area, plus `perimeter_weight` times the square of their border with other charts over that area. The result
    repeats for the same input.

    Args:
        rounds: How often to merge, refine, and split charts that have come apart.
        refinements: How often in a round each face may change to a neighbour's chart. It takes the one with the
            largest cosine to its normal, plus `smoothness` times the length of edge that it shares with that chart.
    """
    weights = float(smoothness), float(area_weight), float(perimeter_weight)
    return Charts.call(vertices, faces, float(max_angle), rounds, refinements, *weights)


@op(
    "charts",
    vertices=VERTICES,
    faces=FACES,
    max_angle=float,
    rounds=1,
    refinements=0,
    smoothness=1.0,
    area_weight=0.0,
    perimeter_weight=1e-4,
    returns={"labels": output("face_count", torch.int32)},
)
class Charts(Op):
    def measure(self) -> None:
        for name in "max_angle", "rounds", "refinements":
            check_number(self.name, name, getattr(self, name))

    def forward(self, vertices: Tensor, faces: Tensor, labels: Tensor) -> None:
        check_faces(self.name, faces, len(vertices))
        torch.arange(len(faces), out=labels)
        if not len(faces):
            return
        graph = _FaceGraph(vertices.detach(), faces)
        for _ in range(self.rounds):
            merged = graph.merge(labels.long(), self.max_angle, self.area_weight, self.perimeter_weight)
            labels.copy_(graph.connected(graph.refine(merged, self.refinements, self.smoothness)))


class _Sums:
    """Values that are added up by label as integers, so that the order of a GPU's threads changes nothing."""

    def __init__(self, values: Tensor) -> None:
        self.unit = max(float(values.abs().max()) if len(values) else 0, 1e-25) * 2.0**-32
        self.whole = (values / self.unit).long()

    def by(self, labels: Tensor, count: int) -> Tensor:
        return _added(self.whole, labels, count) * self.unit


def _added(values: Tensor, labels: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, labels, values)


def _angle(a: Tensor, b: Tensor) -> Tensor:
    return 2 * ((a - b).norm(dim=1) / 2).clamp(max=1).asin()


class _FaceGraph:
    def __init__(self, vertices: Tensor, faces: Tensor) -> None:
        crosses, self.partners = face_crosses(vertices, faces), pair_edges(faces)
        self.normals = unit(crosses)
        self.normal_sums = _Sums(self.normals)
        self.areas = _Sums((crosses * self.normals).sum(1).nan_to_num(0, 0, 0) / 2)
        own = torch.arange(len(faces), device=faces.device)[:, None]
        is_paired = self.partners >= 0
        self.neighbours = (self.partners // 3).where(is_paired, own)
        lengths = (vertices[faces.roll(1, 1)] - vertices[faces.roll(-1, 1)]).norm(dim=2).nan_to_num(0, 0, 0)
        self.lengths = lengths * is_paired
        is_first = self.neighbours > own
        self.pairs = torch.stack([own.expand(-1, 3)[is_first], self.neighbours[is_first]])
        self.borders = _Sums(self.lengths[is_first])

    def merge(self, labels: Tensor, max_angle: float, area_weight: float, perimeter_weight: float) -> Tensor:
        count, pairs, borders = int(labels.max()) + 1, labels[self.pairs], self.borders.whole
        normal_sums, areas = (_added(each.whole, labels, count) for each in (self.normal_sums, self.areas))
        for _ in range(_MOST_MERGES):
            keys, where = edge_keys(*pairs).unique(return_inverse=True)
            pairs = torch.stack([keys >> 32, keys & 0xFFFFFFFF])
            apart = (pairs[0] != pairs[1]).nonzero()[:, 0]
            pairs, borders = pairs[:, apart], _added(borders, where, len(keys))[apart]

            area = areas[pairs].sum(0) * self.areas.unit
            perimeters = _added(borders.repeat(2), pairs.view(-1), count)
            perimeter = (perimeters[pairs].sum(0) - 2 * borders) * self.borders.unit
            costs = self.cone_round(labels, F.normalize(normal_sums.float(), dim=1), pairs) + area_weight * area
            costs += perimeter_weight * (perimeter.square() / area).nan_to_num(0)
            low, high = pairs[:, _mutually_cheapest(costs, max_angle, pairs, count)]
            if not len(low):
                break

            is_kept = torch.ones(count, dtype=torch.bool, device=labels.device).index_fill_(0, high, False)
            renamed = is_kept.cumsum(0) - 1
            renamed[high], count = renamed[low], count - len(low)
            labels, pairs = renamed[labels], renamed[pairs]
            normal_sums, areas = _added(normal_sums, renamed, count), _added(areas, renamed, count)
        return labels

    def cone_round(self, labels: Tensor, axes: Tensor, pairs: Tensor) -> Tensor:
        """The half angle of the cone round the cones of each pair of charts. A face without area fits any cone."""
        has_direction = axes.any(1)
        strays = _angle(axes[labels], self.normals) * self.normals.any(1)
        first, second = strays.new_zeros(len(axes)).scatter_reduce_(0, labels, strays, "amax")[pairs]
        apart = _angle(*axes[pairs]) * has_direction[pairs].all(0)
        return (first.maximum(apart + second) + first.maximum(second - apart)) / 2

    def refine(self, labels: Tensor, steps: int, smoothness: float) -> Tensor:
        count = int(labels.max()) + 1
        for _ in range(steps):
            around = labels[self.neighbours]
            choices = torch.cat([labels[:, None], around], 1)
            cosines = (F.normalize(self.normal_sums.by(labels, count), dim=1)[choices] * self.normals[:, None]).sum(2)
            shared = ((choices[..., None] == around[:, None]) * self.lengths[:, None]).sum(2)
            scores = (cosines + smoothness * shared).masked_fill(cosines <= 0, -torch.inf)
            is_best = (scores >= scores.amax(1, keepdim=True) - _TIE) & (cosines > 0)
            chosen = choices.where(is_best, count).amin(1).where(is_best.any(1), labels)
            if torch.equal(chosen, labels):
                break
            labels = chosen
        return labels

    def connected(self, labels: Tensor) -> Tensor:
        return label_parts(self.partners.masked_fill(labels[self.neighbours] != labels[:, None], NO_EDGE))


def _mutually_cheapest(costs: Tensor, limit: float, pairs: Tensor, count: int) -> Tensor:
    """Costs within an eighth of each other are ordered at random. Along a smooth slope, each would wait for the next."""
    rough = costs.clamp(min=0).float().view(torch.int32).long() >> 20
    ranks = rough << 32 | (torch.arange(len(costs), device=costs.device) * 0x9E3779B1 & 0xFFFFFFFF)
    is_cheap = costs <= limit
    ranks = ranks.where(is_cheap, 2**62)
    least = ranks.new_full((count,), 2**62).scatter_reduce_(0, pairs.view(-1), ranks.repeat(2), "amin")
    return is_cheap & (least[pairs] == ranks).all(0)
