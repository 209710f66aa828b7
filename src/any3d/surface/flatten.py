"""Cutting a surface into charts and laying each flat, at its true size. `unwrap` then packs them."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.runtime import Program, empty, zeros
from any3d.sparse import decode_curve
from any3d.surface.build_bvh import build_bvh
from any3d.surface.charts import Rules, grow_charts, total_area, within_charts
from any3d.surface.components import fans_of
from any3d.surface.normals import face_crosses, unit
from any3d.surface.pair_edges import NO_EDGE, pair_edges

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_LEAST_HEIGHT = 1e-5  # of a face, as a share of the atlas's side. float32 could turn a flatter one over.
_MOST_STRETCH = 1.7
_LONG_CHART_RADIUS, _AREA_WEIGHT, _BORDER_WEIGHT = 0.25, 2.0, 0.02
_STEPS, _MOMENTUM = 80, 0.9
_TRIED_ANGLES = 12
_LAYOUT_UNITS = 1024


class Flat(NamedTuple):
    """Charts that each have their own origin."""

    places: Tensor
    """[flat vertices, 2]."""
    charts: Tensor
    """[flat vertices], numbered from 0 with no gap."""
    faces: Tensor
    """[faces, 3], of flat vertices."""


def flatten(vertices: Tensor, faces: Tensor, max_angle: float) -> Flat:
    """No face is turned over or without area, and no two of a chart overlap. The unit of length is about the atlas.

    A face that breaks those rules is taken out of its chart, which leaves the rest as they are. Such faces are grouped
    again under stricter rules, and in the end each is a chart by itself.
    """
    corners = vertices[faces]
    longest = (corners - corners.roll(1, 1)).double().norm(dim=2).amax(1).nan_to_num(0, 0, 0)
    side = max(math.sqrt(total_area(vertices, faces)), float(longest.max()), 1e-30)
    vertices = vertices * 2.0 ** -math.frexp(side)[1]
    is_thick = face_crosses(vertices, faces).norm(dim=1) > 2 * _LEAST_HEIGHT * longest / side
    del corners, longest

    places, charts = vertices.new_empty(0, 2), faces.new_empty(0)
    flat_faces, rows = torch.full_like(faces, -1), is_thick.nonzero()[:, 0]
    for angle, steps in (max_angle, _STEPS), (max_angle / 2, 0), (max_angle / 4, 0), (0, 0):
        rows = rows if angle else (flat_faces[:, 0] < 0).nonzero()[:, 0]
        if len(rows):
            flat, stays = _try_charts(vertices, faces[rows], angle, steps) if angle else _singly(vertices, faces[rows])
            flat_faces[rows] = (flat.faces + len(places)).where(stays[:, None], -1)
            places, charts = torch.cat([places, flat.places]), torch.cat([charts, flat.charts + len(places)])
            rows = rows[~stays]
    used, flat_faces = flat_faces.unique(return_inverse=True)
    return Flat(places[used], charts[used].unique(return_inverse=True)[1], flat_faces.int())


def extremes(values: Tensor, charts: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the largest of `values` [flat vertices, n] in each chart."""
    both = torch.cat([values, -values], 1)
    least = both.new_full((int(charts.max()) + 1, both.shape[1]), math.inf)
    low, high = least.scatter_reduce_(0, charts.long()[:, None].expand_as(both), both, "amin").chunk(2, 1)
    return low, -high


def upright(flat: Flat) -> tuple[Tensor, Tensor]:
    """The places, with each chart turned into its smallest box at the origin, and the sizes of those boxes."""
    angles = torch.arange(2 * _TRIED_ANGLES, device=flat.places.device) * (math.pi / 2 / _TRIED_ANGLES)
    turned = flat.places[:, :1] * angles.cos() + flat.places[:, 1:] * angles.sin()
    low, high = extremes(turned, flat.charts)
    best = (high - low).view(-1, 2, _TRIED_ANGLES).prod(1).argmin(1, keepdim=True)
    axes = torch.cat([best, best + _TRIED_ANGLES], 1)
    return turned.gather(1, axes[flat.charts]) - low.gather(1, axes)[flat.charts], (high - low).gather(1, axes)


def _try_charts(vertices: Tensor, faces: Tensor, max_angle: float, steps: int) -> tuple[Flat, Tensor]:
    """Charts, and a mask of the faces that can stay in them."""
    partners, starts = pair_edges(faces), faces.roll(-1, 1)
    partners.masked_fill_(
        starts.view(-1)[partners.clamp(min=0)] == starts, NO_EDGE
    )  # these two disagree on the outside
    # A chart may be a little longer than the longest face, which sets the scale anyway. CAD models need that.
    radius = max(_LONG_CHART_RADIUS, 0.75 * float((vertices[faces] - vertices[starts]).norm(dim=2).amax()))
    # So high a smoothness straightens each border as far as the cones allow.
    rules = Rules(max_angle, math.inf, radius, _AREA_WEIGHT, _BORDER_WEIGHT, smoothness=1e6, refinements=12, rounds=2)
    labels, axes = grow_charts(vertices, faces, partners, rules)
    flat_faces, firsts = fans_of(faces, within_charts(partners, labels))
    sources, charts, axes = faces.view(-1)[firsts], labels[firsts // 3], axes[firsts // 3]

    # No normal is far from the axis, so the view along it turns no face over.
    points = vertices[sources]
    points = points - extremes(points, charts)[0][charts]
    across = unit(torch.linalg.cross(axes, F.one_hot(axes.abs().argmin(1), 3).to(axes.dtype)))
    places = torch.stack([(points * across).sum(1), (points * torch.linalg.cross(axes, across)).sum(1)], 1)
    flat = Flat(_relaxed(vertices, faces, flat_faces, places, steps), charts, flat_faces)

    is_sound = empty(len(faces), dtype=torch.bool, device=faces.device)
    limits = _MOST_STRETCH, _LEAST_HEIGHT, len(faces)
    _KERNELS.launch("flatten_judge", len(faces), vertices, faces, flat_faces, flat.places, is_sound, *limits)
    return flat, _uncovered(flat, (points * axes).sum(1)[flat_faces].sum(1), is_sound)


def _relaxed(vertices: Tensor, faces: Tensor, flat_faces: Tensor, places: Tensor, steps: int) -> Tensor:
    if not steps:
        return places
    count, corners, device = len(places), faces.numel(), faces.device
    owners, order = flat_faces.view(-1).sort(stable=True)
    starts = torch.searchsorted(owners, torch.arange(count + 1, dtype=torch.int32, device=device))
    others, shapes = empty(corners, 2, dtype=torch.int32, device=device), empty(corners, 3, device=device)
    _KERNELS.launch("flatten_corners", corners, vertices, faces, flat_faces, order, others, shapes, corners)
    earlier = places.clone()
    for step in range(steps):
        momentum = (
            _MOMENTUM if step < 7 * steps // 8 else _MOMENTUM / 2
        )  # so that the last steps calm what still swings
        _KERNELS.launch("flatten_relax", count, places, earlier, starts, others, shapes, momentum, count)
        places, earlier = earlier, places
    return places.nan_to_num_(0, 0, 0).clamp_(-8, 8)


def _uncovered(flat: Flat, heights: Tensor, is_sound: Tensor) -> Tensor:
    """The sound faces that no other one covers. To find those in one tree, each chart gets a cube of its own."""
    low, high = extremes(flat.places, flat.charts)
    powers, order = ((high - low).amax(1) * _LAYOUT_UNITS + 2).log2().ceil().long().sort(descending=True, stable=True)
    volumes = 1 << 3 * powers
    origins = torch.empty_like(volumes).index_put_((order,), volumes.cumsum(0) - volumes)  # along a Morton curve
    shifts = decode_curve(origins, 21) / _LAYOUT_UNITS - F.pad(low, (0, 1))
    tree = build_bvh(F.pad(flat.places, (0, 1)) + shifts[flat.charts], flat.faces)
    stays, sizes = zeros(len(is_sound), dtype=torch.bool, device=is_sound.device), (len(tree.boxes), len(tree.corners))
    _KERNELS.launch("flatten_overlaps", len(tree.corners), *tree, heights, is_sound, stays, *sizes)
    return stays


def _singly(vertices: Tensor, faces: Tensor) -> tuple[Flat, Tensor]:
    """Each face as a chart, in its true shape, but no thinner than is safe."""
    corners = vertices[faces]
    sides = (corners.roll(-1, 1) - corners).where(corners.isfinite().all(2).all(1)[:, None, None], 0)
    first = sides.norm(dim=2).argmax(1, keepdim=True)  # the longest side is the base, so the tip lies over it
    turn = (first + torch.arange(3, device=faces.device)) % 3
    base, _, last = sides.gather(1, turn[..., None].expand(-1, 3, 3)).unbind(1)
    along, height = -(last * unit(base)).sum(1), torch.linalg.cross(unit(base), last).norm(dim=1)
    least, zero = 2 * _LEAST_HEIGHT, torch.zeros_like(along)
    places = torch.stack([zero, zero, base.norm(dim=1).clamp(min=least), zero, along, height.clamp(min=least)], 1)
    rows = torch.arange(len(faces), dtype=torch.int32, device=faces.device)
    flat_faces = (3 * rows[:, None] + turn.argsort(1)).int()
    flat = Flat(places.view(-1, 2), rows.repeat_interleave(3), flat_faces)
    return flat, torch.ones_like(rows, dtype=torch.bool)
