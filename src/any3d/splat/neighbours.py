"""Distances to nearest neighbours, from which splatting takes its first scales."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, floats, shape_error
from any3d.autograd import untraced
from any3d.runtime import Program, empty

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_LEAF_SIZE = 32
_OP = "neighbour_distances"


@untraced
def neighbour_distances(points: Tensor) -> Tensor:
    """The mean squared distance from each of [N, 3] points to its three nearest others, or to as many as there are.

    It is exact, and has no gradient. Splitting at medians keeps the time near N log N however the points cluster.
    """
    points = floats(_OP, "points", points).detach()
    if points.ndim != 2 or points.shape[1] != 3:
        raise shape_error(_OP, "points", "[N, 3]", points)
    device, count = points.device, len(points)
    check_limit(_OP, "the number of points", count, INT32_MAX)
    if not (finite := points.isfinite().all(1)).all():
        first = int((~finite).nonzero()[0])
        raise ValueError(f"{_OP}: points must be finite, got {points[first].tolist()} in row {first}")
    out = empty(count, device=device)
    if count:
        leaves = 1 << ((count - 1) // _LEAF_SIZE).bit_length()
        leaf_size = -(-count // leaves)
        tree = _build_tree(points, leaves, leaf_size)
        _PROGRAM.kernel(_OP, device).launch(leaves * leaf_size, *tree, out, leaves, leaf_size, count)
    return out


def _build_tree(points: Tensor, leaves: int, leaf_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The points in the order of the leaves, where each came from, and each node's box."""
    # Copies of some points fill the tree, so that all nodes of a level have one size and are split by one sort.
    origins = torch.arange(leaves * leaf_size, device=points.device)
    axes, boxes, nodes = points.T[:, origins % len(points)], [points.new_zeros(1, 6)], 1
    while True:
        axes = axes.reshape(3, nodes, -1)
        low, high = axes.amin(2), axes.amax(2)
        boxes.append(torch.cat([low, high]).T)
        if nodes == leaves:
            return axes.view(3, -1).T.contiguous(), origins.view(-1), torch.cat(boxes).contiguous()
        order = axes[(high - low).argmax(0), torch.arange(nodes, device=points.device)].argsort(1)
        axes, origins = axes.gather(2, order.expand(3, -1, -1)), origins.view(nodes, -1).gather(1, order)
        nodes *= 2
