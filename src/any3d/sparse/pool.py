"""Pooling over the input rows in each window."""

from typing import Any

import torch
from torch import Tensor

from any3d.arguments import summing_dtype
from any3d.autograd import KernelFunction, untraced
from any3d.sparse.inputs import check_features
from any3d.sparse.links import Links
from any3d.sparse.neighbours import Neighbours


@untraced
def max_pool(features: Tensor, neighbours: Neighbours) -> Tensor:
    """The largest of the input rows in each window, or -inf without any. Each tie gets the whole gradient."""
    check_features("max_pool", features, neighbours)
    return _MaxPool.call(features, neighbours.forward)


@untraced
def average_pool(features: Tensor, neighbours: Neighbours) -> Tensor:
    """The mean of the input rows in each window, or 0 without any. Empty cells do not count."""
    check_features("average_pool", features, neighbours)
    return _AveragePool.call(features, neighbours.forward)


def _wide_zeros(like: Tensor, rows: int) -> Tensor:
    return like.new_zeros(rows, like.shape[1], dtype=summing_dtype(like))


def _counts(links: Links) -> Tensor:
    return torch.bincount(links.pairs.targets, minlength=links.rows).clamp_min_(1)[:, None]


class _MaxPool(KernelFunction):
    @staticmethod
    def compute(*arguments: Any) -> Tensor:
        features, links = arguments
        out = features.new_full((links.rows, features.shape[1]), -torch.inf)
        for _, sources, targets in links.spans():
            out[targets] = torch.maximum(out[targets], features[sources])
        return out

    @staticmethod
    def forward(ctx: Any, features: Tensor, links: Links) -> Tensor:
        out, ctx.links = _MaxPool.compute(features, links), links
        ctx.save_for_backward(features, out)
        return out

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        features, out = ctx.saved_tensors
        total = _wide_zeros(grad, len(features))
        for _, sources, targets in ctx.links.spans():
            total.index_add_(0, sources, grad[targets].where(features[sources] == out[targets], 0).to(total))
        return total.to(grad), None


class _AveragePool(KernelFunction):
    @staticmethod
    def compute(*arguments: Any) -> Tensor:
        features, links = arguments
        total = _wide_zeros(features, links.rows)
        for _, sources, targets in links.spans():
            total.index_add_(0, targets, features[sources].to(total))
        return total.div_(_counts(links)).to(features)

    @staticmethod
    def forward(ctx: Any, features: Tensor, links: Links) -> Tensor:
        ctx.links, ctx.rows = links, len(features)
        return _AveragePool.compute(features, links)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        total = _wide_zeros(grad, ctx.rows)
        shares = grad.to(total) / _counts(ctx.links)
        for _, sources, targets in ctx.links.spans():
            total.index_add_(0, sources, shares[targets])
        return total.to(grad), None
