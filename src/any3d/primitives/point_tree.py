"""A k-d tree for each of some clouds of points. point_tree.h describes and searches it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_IN_A_LEAF = 32


class PointTree(NamedTuple):
    """Each tensor starts with the clouds."""

    points: Tensor
    """[places, 3], in the order of the leaves. A place without a point holds infinity."""
    origins: Tensor
    """[places]: the row that each came from."""
    boxes: Tensor
    """[nodes, 6]: the lowest and the highest corner."""
    firsts: Tensor
    """[nodes]: the least of the origins."""


def tree_sizes(count: int) -> tuple[int, int]:
    """The number of leaves, and of places in each, for clouds of `count` points."""
    leaves = 1 << (max(count - 1, 0) // _MOST_IN_A_LEAF).bit_length()
    return leaves, max(-(-count // leaves), 1)


def build_point_tree(points: Tensor, counts: Tensor | None = None) -> PointTree:
    """For [clouds, points, 1 to 3]. Those that are not finite, or lie past their cloud's count, are left out.

    Every node is split at its median, which keeps a search near log N however the points cluster. All nodes of a level
    have one size, so that one sort splits them all.
    """
    (clouds, count, dims), device = points.shape, points.device
    leaves, leaf_size = tree_sizes(count)
    origins = torch.arange(leaves * leaf_size, device=device).expand(clouds, -1)
    is_real = points.isfinite().all(2)
    if counts is not None:
        is_real &= origins[:, :count] < counts[:, None]
    points = F.pad(points, (0, 3 - dims)).masked_fill(~is_real[..., None], torch.inf)
    axes = F.pad(points, (0, 0, 0, leaves * leaf_size - count), value=torch.inf).permute(2, 0, 1)
    boxes, firsts, nodes = [points.new_zeros(clouds, 1, 6)], [origins[:, :1]], 1
    while True:
        axes, origins = axes.reshape(3, clouds, nodes, -1), origins.reshape(clouds, nodes, -1)
        low, high = axes.amin(3), axes.nan_to_num(posinf=-torch.inf).amax(3)
        boxes.append(torch.cat([low, high]).permute(1, 2, 0))
        firsts.append(origins.amin(2))
        if nodes == leaves:
            points = axes.flatten(2).permute(1, 2, 0).contiguous()
            return PointTree(
                points, origins.flatten(1).contiguous(), torch.cat(boxes, 1).contiguous(), torch.cat(firsts, 1)
            )
        widest = (high - low).argmax(0)[None, ..., None].expand(1, *origins.shape)
        order = axes.gather(0, widest)[0].argsort(dim=2, stable=True)
        axes, origins = axes.gather(3, order.expand(3, -1, -1, -1)), origins.gather(2, order)
        nodes *= 2
