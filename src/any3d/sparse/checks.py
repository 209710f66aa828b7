"""The sparse ops' self-checks, forward and backward against their twins."""

import functools
import math

import torch
from torch import Tensor

from any3d import sparse
from any3d.checking import Check, worst_twin_error
from any3d.sparse import twins


def random_indices(count: int, shape: tuple[int, ...], batch_size: int = 2) -> Tensor:
    """Distinct cells, in no order."""
    cells = torch.randperm(batch_size * math.prod(shape))[:count]
    return torch.stack(torch.unravel_index(cells, (batch_size, *shape)), 1).int()


def _convolve(dtype: torch.dtype, device: torch.device) -> float:
    """A submanifold layer, with a last tile that is partly empty along rows and channels."""
    indices, shape = random_indices(150, (5, 6, 7)), (5, 6, 7)
    neighbours = sparse.submanifold(sparse.Sites(indices.to(device), shape, 2), (1, 3, 3))
    linked = twins.links(indices, indices, neighbours.window)
    return worst_twin_error(
        lambda features, weight, bias: sparse.convolve(features, weight, neighbours, bias),
        lambda features, weight, bias: twins.convolve(features, weight, linked, bias),
        [torch.randn(size).to(device, dtype) for size in ((150, 24), (40, 1, 3, 3, 24), (40,))],
    )


def _neighbours(device: torch.device) -> float:
    """The share of wrong entries in a strided map on a grid of more than 2^32 cells, and in its tiles."""
    indices, shape = random_indices(200, (7, 8, 9)) + torch.tensor([0, 4000, 5000, 6000]).int(), (8000,) * 3
    neighbours = sparse.strided(sparse.Sites(indices.to(device), shape, 2), 3, 2, 1)
    linked = twins.links(indices, neighbours.target.indices.cpu(), neighbours.window)
    want = linked.int().argmax(2).where(linked.any(2), -1)
    order, sources, taps, counts = (value.cpu() for value in neighbours.forward.tiles(64))
    tiled = torch.full_like(want, -1)
    for tile, (rows, count) in enumerate(zip(order.split(64), counts.tolist(), strict=True)):
        tiled[taps[tile, :count, None], rows] = sources[tile, :count, : len(rows)].long()
    complete = (linked.sum((0, 1)) == (indices[:, 1:] % 2 + 1).prod(1)).all()
    return ((neighbours.table().cpu() != want) | (tiled != want) | ~complete).double().mean().item()


def _sites(device: torch.device) -> float:
    """The number of wrong answers about coordinates that are equal, or differ in their last value."""
    indices, shape = random_indices(200, (7, 8, 9)).to(device), (7, 8, 9)
    sites, moved = sparse.Sites(indices, shape, 2), indices.clone()
    moved[-1, -1] += 1
    return sum(sites.matches(other, shape, 2) != (other is indices) for other in (indices, moved, indices))


CHECKS = {
    "sparse sites": Check(_sites, 0.0),
    "sparse neighbours": Check(_neighbours, 0.0),
    "sparse convolve, float32": Check(functools.partial(_convolve, torch.float32), 1e-5),
    "sparse convolve, float16": Check(functools.partial(_convolve, torch.float16), 1e-3),
    "sparse convolve, bfloat16": Check(functools.partial(_convolve, torch.bfloat16), 8e-3),
}
