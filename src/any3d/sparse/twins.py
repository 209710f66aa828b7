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
from any3d.sparse.curves import DecodeCurve, EncodeCurve
from any3d.sparse.pool import AveragePool, MaxPool
from any3d.sparse.sample_voxels import SampleVoxels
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


def sample_voxels(features: Tensor, points: Tensor, indices: Tensor, nearest: bool = False) -> Tensor:
    offsets = points[:, :, None] - indices[:, 1:] - 0.5
    weights = ((offsets >= -0.5) & (offsets < 0.5)).to(offsets) if nearest else (1 - offsets.abs()).clamp_min(0)
    weights = weights.prod(3) * (indices[:, 0] == torch.arange(len(points))[:, None, None])
    return weights @ features / weights.sum(2, keepdim=True).clamp_min(1e-12)


def encode_curve(coords: Tensor, bits: int, hilbert: bool) -> Tensor:
    """Reads a coordinate's bits from the top, turning the lower ones at each level if the curve is Hilbert's."""
    digits = (coords.long()[..., None] >> torch.arange(bits - 1, -1, -1)) & 1
    for level, axis in itertools.product(range(bits) if hilbert else (), range(3)):
        is_set, lower = digits[..., axis, level, None] == 1, digits[..., level + 1 :]
        first, other = lower[..., 0, :].clone(), lower[..., axis, :].clone()
        lower[..., axis, :] = other.where(is_set, first)
        lower[..., 0, :] = (1 - first).where(is_set, other)
    digits = digits.mT.flatten(-2)
    return ((digits.cumsum(-1) % 2 if hilbert else digits) << torch.arange(3 * bits - 1, -1, -1)).sum(-1)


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


def _sampling(nearest: bool, device: torch.device) -> Sample:
    """Some points lie outside the grid. None is near a voxel's centre, where the gradient by the points jumps."""
    indices = random_indices(150, shape := (5, 6, 7))
    points = torch.randint(-1, 7, (2, 90, 3)) + 0.6 + 0.8 * torch.rand(2, 90, 3)
    arguments = {"features": torch.randn(150, 6), "points": points, "nearest": nearest}
    twin = functools.partial(sample_voxels, indices=indices)
    return Sample({**arguments, "sites": sparse.Sites(indices.to(device), shape, 2)}, twin)


case(SampleVoxels, "trilinear")(functools.partial(_sampling, False))
case(SampleVoxels, "nearest")(functools.partial(_sampling, True))


def _halves(codes: Tensor) -> tuple[Tensor, Tensor]:
    """A comparison in float64 would not see the lowest of 63 bits."""
    return codes >> 32, codes & 0xFFFFFFFF


@case(EncodeCurve, tolerance=0.0)
def _encoding() -> Sample:
    arguments = {"coords": torch.randint(2**21, (70, 3)).int(), "bits": 21, "hilbert": True}
    return Sample(arguments, lambda **named: _halves(encode_curve(**named)), _halves)


@case(DecodeCurve, tolerance=0.0)
def _decoding() -> Sample:
    coords = torch.randint(2**21, (70, 3))
    return Sample({"codes": encode_curve(coords, 21, True), "bits": 21, "hilbert": True}, lambda: coords)
