"""Packing flat charts into a square, at the largest scale that is found to fit. pack.hip describes the outlines."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from any3d.runtime import Program, zeros
from any3d.surface.flatten import Flat, upright

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_SLAB, _STRETCH = 64, 128
_LARGEST_GRID = 4096
_EXPECTED_DENSITY = 0.7
_SPARE_ROWS = 1.3  # an attempt goes on so far past the square, to tell by how much it missed
_GOOD_ENOUGH = 0.95  # of the square's height. Stretching the rest away leaves texels nearly square.
_LANE_SIDES = 3  # the width of a lane, in lengths of the batch's longest chart
# After so many batches, the rows in which the last one found no room are skipped, until the charts are so much shorter.
_THOROUGH_BATCHES, _RESTART_AT = 100, 0.8
_GOLDEN = (math.sqrt(5) - 1) / 2


class _Attempt(NamedTuple):
    scale: float
    sizes: np.ndarray
    """[charts, 2], in cells."""
    places: np.ndarray
    """[charts], as the kernels give them: the top, the column, and the quarter turns."""
    height: float


def pack(flat: Flat, size: int, padding: float) -> tuple[Tensor, float]:
    """The texture coordinates, and the padding in texels. That is less than was asked if the charts are too many."""
    places, extents = upright(flat)
    flat, boxes = flat._replace(places=places), extents.cpu().double().numpy()
    width = min(size, _LARGEST_GRID)
    gap = padding * width / size
    while len(boxes) * (math.ceil(gap) + 1) ** 2 > 0.4 * width**2:
        width, gap = (width, gap / 2) if gap > 2 else (2 * width, gap)
    a, b, c = places[flat.faces].unbind(1)
    area = float(((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]).double().sum()) / 2
    best = _search_scale(flat, boxes, area, width, gap)

    top, column, turns = best.places >> 32, (best.places & 0xFFFFFFFF) >> 2, best.places & 3
    (wide, high), cosine, sine = best.sizes.T, np.array([1, 0, -1, 0])[turns], np.array([0, 1, 0, -1])[turns]
    origins = column + wide * (cosine < 0) + high * (sine > 0), top - high * (cosine > 0) - wide * (sine > 0)
    moves = torch.from_numpy(np.stack([*origins, cosine, sine], 1)).to(places.device)[flat.charts]
    x, y = (places.double() * best.scale + gap / 2).unbind(1)
    u = (moves[:, 0] + moves[:, 2] * x - moves[:, 3] * y) / width
    v = (moves[:, 1] + moves[:, 3] * x + moves[:, 2] * y) / max(best.height, _GOOD_ENOUGH * width)
    return torch.stack([u, v], 1).float().clamp_(0, 1), gap * size / width


def _search_scale(flat: Flat, boxes: np.ndarray, area: float, width: int, gap: float) -> _Attempt:
    # A chart takes its area, a rim of half the gap and half a cell, and the corners of that rim.
    rim, spare = boxes.sum() * (gap + 1), _EXPECTED_DENSITY * width**2 - len(boxes) * (gap + 1) ** 2
    too_large = (width - gap) / boxes.max() * 0.9999
    scale = min(2 * spare / (rim + math.sqrt(rim**2 + 4 * area * spare)), too_large)
    best, attempts_left = None, 3 if len(boxes) > 300 else 8
    while best is None or attempts_left > 0:
        attempt, attempts_left = _attempt(flat, boxes, scale, width, gap), attempts_left - 1
        if attempt.height <= width:
            best = attempt
        else:
            too_large = scale
        if best is not None and (best.height >= _GOOD_ENOUGH * width or too_large < 1.01 * best.scale):
            break
        guess = scale * math.sqrt((1 + _GOOD_ENOUGH) / 2 * width / attempt.height) * (0.9 if attempts_left < 0 else 1)
        scale = guess if best is None or best.scale < guess < too_large else (best.scale + too_large) / 2
    return best


def _attempt(flat: Flat, boxes: np.ndarray, scale: float, width: int, gap: float) -> _Attempt:
    """Places the charts in a strip of this width, longest first, each as low as it will go."""
    device, rows = flat.places.device, int(_SPARE_ROWS * width)
    sizes = np.maximum(np.ceil(boxes * scale + gap), 1).astype(np.int64)
    span_counts = sizes[:, ::-1] * -(-sizes // _SLAB)
    table = torch.from_numpy(np.concatenate([sizes, span_counts.cumsum().reshape(-1, 2) - span_counts], 1)).to(device)
    spans, faces = zeros(int(span_counts.sum()), 2, dtype=torch.int32, device=device), len(flat.faces)
    _KERNELS.launch(
        "pack_outlines", 2 * faces, flat.places, flat.faces, flat.charts, table, spans, scale, gap / 2, faces
    )

    atlas = torch.full((rows, width), _SLAB, dtype=torch.int32, device=device)
    sides, thicknesses = sizes.max(1), sizes.min(1)
    queue, places = np.argsort(-sides, kind="stable"), np.zeros_like(sides)
    height = level = floor = done = side_at_restart = 0
    for number in itertools.count():
        if done == len(queue):
            break
        side = int(sides[queue[done]])
        if number < _THOROUGH_BATCHES or side < _RESTART_AT * side_at_restart:
            floor, side_at_restart = 0, side
        lanes = min(max(width // (_LANE_SIDES * side), 1), len(queue) - done)
        # The lanes move, and the charts go round them, so that no border leaves a lasting gap.
        lane_width, turn = width // lanes, number * _GOLDEN % 1
        shift, oldest = int((turn - 0.5) * lane_width), int(turn * 7 * lanes) % lanes
        batch, stretches = np.roll(queue[done : done + lanes], oldest), -(-min(2 * lane_width, width) // _STRETCH)
        chosen, best = torch.from_numpy(batch).to(device), zeros(lanes, dtype=torch.int64, device=device)
        threads = (height + 1 - floor) * 4 * lanes * stretches
        layout = width, floor, rows, lanes, shift, stretches, threads
        _KERNELS.launch("pack_search", threads, atlas, spans, table, chosen, best, *layout)

        found = ~best.cpu().numpy()
        tops = found >> 32 & 0xFFFFFFFF
        if tops[oldest] > rows:
            return _Attempt(scale, sizes, places, 1.1 * rows)
        # A chart whose lane is high waits for another, unless it is the oldest.
        level = int(min(max(level, tops.min() + thicknesses[batch].min() // 2), rows))
        is_placed = (tops <= level) | (batch == batch[oldest])
        reach, longest = min(side, _SLAB), int(span_counts[batch, found & 1][is_placed].max())
        threads = lanes * longest * 2 * reach
        choice = width, level, oldest, reach, longest, threads
        _KERNELS.launch("pack_place", threads, atlas, spans, table, chosen, best, *choice)
        places[batch[is_placed]], height = found[is_placed], max(height, int(tops[is_placed].max()))
        floor, done = max(floor, int(tops.min()) - 2 * side), done + int(is_placed.sum())
        waiting = np.roll(batch, -oldest)[~np.roll(is_placed, -oldest)]
        queue[done : done + len(waiting)] = waiting
    return _Attempt(scale, sizes, places, height)
