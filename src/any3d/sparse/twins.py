"""The sparse ops in plain PyTorch, slow and for any dtype. They compare coordinates, and use no neighbour map."""

import functools
import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from any3d import sparse
from any3d.checking import CHECKS, Check
from any3d.op.cases import Sample, case
from any3d.sparse.convolve import Convolve
from any3d.sparse.pool import AveragePool, MaxPool
from any3d.sparse.window import Window


def links(fine: Tensor, coarse: Tensor, window: Window) -> Tensor:
    """[taps, coarse rows, fine rows]: whether that tap of the window at the coarse row lies on the fine row."""
    _, stride, padding, dilation = map(torch.tensor, window)
    taps = torch.tensor(list(itertools.product(*map(range, window.size))))
    reached = coarse[:, 1:] * stride - padding + taps[:, None] * dilation
    return (reached[:, :, None] == fine[:, 1:]).all(-1) & (coarse[:, None, 0] == fine[:, 0])


def convolve(features: Tensor, weight: Tensor, linked: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linked` is [taps, output rows, input rows]."""
    out = torch.einsum("tri,oti->ro", linked.to(features) @ features, weight.flatten(1, -2))
    return out if bias is None else out + bias


def max_pool(features: Tensor, linked: Tensor) -> Tensor:
    return features.where(linked.any(0)[..., None], -torch.inf).amax(1)


def average_pool(features: Tensor, linked: Tensor) -> Tensor:
    shares = linked.sum(0).to(features)
    return shares / shares.sum(1, keepdim=True).clamp_min(1) @ features


def random_indices(count: int, shape: tuple[int, ...], batch_size: int = 2) -> Tensor:
    """Distinct cells, in no order."""
    cells = torch.randperm(batch_size * math.prod(shape))[:count]
    return torch.stack(torch.unravel_index(cells, (batch_size, *shape)), 1).int()


def _neighbours(device: torch.device) -> float:
    """The share of wrong entries in a strided map on a grid of more than 2^32 cells, and in its tiles."""
    indices, shape = random_indices(200, (7, 8, 9)) + torch.tensor([0, 4000, 5000, 6000]).int(), (8000,) * 3
    neighbours = sparse.strided(sparse.Sites(indices.to(device), shape, 2), 3, 2, 1)
    linked = links(indices, neighbours.target.indices.cpu(), neighbours.window)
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


CHECKS |= {"sparse sites": Check(_sites, 0.0), "sparse neighbours": Check(_neighbours, 0.0)}


def _submanifold(device: torch.device) -> tuple[sparse.Neighbours, Tensor]:
    indices = random_indices(150, shape := (5, 6, 7))
    neighbours = sparse.submanifold(sparse.Sites(indices.to(device), shape, 2), (1, 3, 3))
    return neighbours, links(indices, indices, neighbours.window)


def _layer(dtype: torch.dtype, device: torch.device) -> Sample:
    """Its last tile is partly empty along rows and channels."""
    neighbours, linked = _submanifold(device)
    shapes = {"features": (150, 24), "weight": (40, 1, 3, 3, 24), "bias": (40,)}
    tensors = {name: torch.randn(shape).to(dtype) for name, shape in shapes.items()}
    return Sample({**tensors, "neighbours": neighbours}, functools.partial(convolve, linked=linked))


for _name, _tolerance in ("float32", 1e-5), ("float16", 1e-3), ("bfloat16", 8e-3):
    case(Convolve, _name, _tolerance)(functools.partial(_layer, getattr(torch, _name)))


def _pooling(twin: Callable[..., Tensor], device: torch.device) -> Sample:
    neighbours, linked = _submanifold(device)
    return Sample(
        {"features": torch.randn(150, 5), "links": neighbours.forward}, functools.partial(twin, linked=linked)
    )


case(MaxPool)(functools.partial(_pooling, max_pool))
case(AveragePool)(functools.partial(_pooling, average_pool))
