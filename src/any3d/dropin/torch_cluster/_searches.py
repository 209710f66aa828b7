"""Searches between clouds that lie end to end. `x` is searched, `y` asks, and a result's first row is y's.

TorchScript can compile the public functions, as it can the original's. What it cannot read is left to Python.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import points
from any3d.op.arguments import ALL_FLOATS, check_tensor, choose, shape_error

_FLOWS = {"source_to_target": True, "target_to_source": False}


def starts_of(op: str, cloud: Tensor, batch: Tensor | None, least: int | None) -> Tensor:
    if batch is None:
        return torch.tensor([0, *[len(cloud)] * (least or 1)], device=cloud.device)
    if batch.shape != cloud.shape[:1]:
        raise shape_error(op, "batch", f"[{len(cloud)}]", batch)
    if (batch.diff() < 0).any():
        raise ValueError(f"{op}: batch must be sorted, so that the clouds lie end to end")
    return F.pad(batch.bincount(minlength=least or 0).cumsum(0), (1, 0)).to(cloud.device)


def _pairs(op: str, search: Callable[..., Any], x: Tensor, y: Tensor, *batches: Tensor | None) -> Tensor:
    """Clouds are padded to a batch with others of about their size, so that a large one costs the rest nothing."""
    for name, cloud in ("x", x), ("y", y):
        check_tensor(op, name, cloud, x.device, ALL_FLOATS)
    found = [torch.empty(2, 0, dtype=torch.int64, device=x.device)]
    if not (x.numel() and y.numel()):
        return found[0]
    count = max([int(batch.max()) + 1 for batch in batches if batch is not None], default=1)
    clouds = [cloud.detach().reshape(len(cloud), -1).float() for cloud in (x, y)]
    starts = torch.stack([starts_of(op, *each, count) for each in zip(clouds, batches, strict=True)])
    sizes = starts.diff()
    kinds = (sizes.clamp(min=64).log2().ceil() * sizes.new_tensor([[64], [1]])).sum(0).where(sizes.amin(0) > 0, -1)
    for kind in kinds[kinds >= 0].unique():
        firsts, counts = starts[:, :-1][:, kinds == kind], sizes[:, kinds == kind]
        rows = [
            first[:, None] + torch.arange(int(n.max()), device=x.device)
            for first, n in zip(firsts, counts, strict=True)
        ]
        searched, asking = (cloud[each.clamp(max=len(cloud) - 1)] for cloud, each in zip(clouds, rows, strict=True))
        near = search(asking, searched, query_counts=counts[1], point_counts=counts[0])[1]
        found.append(torch.stack([rows[1][..., None].expand_as(near), near + firsts[0, :, None, None]])[:, near >= 0])
    pairs = torch.cat(found, 1)
    return pairs[:, pairs[0].argsort(stable=True)] if len(found) > 2 else pairs


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    return _knn(x, y, k, batch_x, batch_y, cosine)


@torch.jit.ignore
def _knn(x: Tensor, y: Tensor, k: int, batch_x: Tensor | None, batch_y: Tensor | None, cosine: bool) -> Tensor:
    if cosine:  # between unit vectors, the distance grows with the angle
        x, y = (F.normalize(each.reshape(len(each), -1).float()) for each in (x, y))
    return _pairs("knn", lambda *two, **counts: points.knn_points(two[0], two[1], k, **counts), x, y, batch_x, batch_y)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    return _radius(x, y, r, batch_x, batch_y, max_num_neighbors, ignore_same_index)


@torch.jit.ignore
def _radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    max_num_neighbors: int,
    ignore_same_index: bool,
) -> Tensor:
    def search(asking: Tensor, searched: Tensor, **counts: Tensor) -> tuple[Tensor, Tensor]:
        return points.ball_query(
            asking, searched, min(max_num_neighbors + ignore_same_index, searched.shape[1]), r, **counts
        )

    pairs = _pairs("radius", search, x, y, batch_x, batch_y)
    if not ignore_same_index:
        return pairs
    pairs = pairs[:, pairs[0] != pairs[1]]
    return pairs[
        :,
        torch.arange(pairs.shape[1], device=x.device) - torch.searchsorted(pairs[0].contiguous(), pairs[0].contiguous())
        < max_num_neighbors,
    ]


@torch.jit.ignore
def _directed(op: str, pairs: Tensor, flow: str) -> Tensor:
    return pairs.flip(0) if choose(op, "flow", flow, _FLOWS) else pairs


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    pairs = knn(x, x, k if loop else k + 1, batch, batch, cosine)
    pairs = pairs if loop else pairs[:, pairs[0] != pairs[1]]
    return _directed("knn_graph", pairs, flow)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    pairs = radius(x, x, r, batch, batch, max_num_neighbors, ignore_same_index=not loop)
    return _directed("radius_graph", pairs, flow)


def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None) -> Tensor:
    """Here `x` asks."""
    present = [set(batch.unique().tolist()) if batch is not None else {0} for batch in (batch_x, batch_y)]
    pairs = knn(y, x, 1, batch_y, batch_x)
    if present[0] != present[1] or pairs.shape[1] != len(x):
        raise ValueError("nearest: x and y must have the same clouds, and each point of x a finite one in y")
    return pairs[1]


def grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None) -> Tensor:
    """The number of each point's cell, with the first axis running fastest."""
    pos = pos.reshape(len(pos), -1)
    start, end = pos.amin(0) if start is None else start, pos.amax(0) if end is None else end
    sides = ((end - start) / size).long() + 1
    return (((pos - start) / size).long() * F.pad(sides.cumprod(0), [1, -1], value=1.0)).sum(1)
