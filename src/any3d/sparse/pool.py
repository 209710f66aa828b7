"""Pooling over the input rows in each window."""

import torch
from torch import Tensor

from any3d.op import Op, any_floats, op, output, untraced
from any3d.op.arguments import summing_dtype
from any3d.sparse.inputs import check_features
from any3d.sparse.links import Links
from any3d.sparse.neighbours import Neighbours


@untraced
def max_pool(features: Tensor, neighbours: Neighbours) -> Tensor:
    """The largest of the input rows in each window, or -inf without any. Each tie gets the whole gradient."""
    check_features("max_pool", features, neighbours)
    return MaxPool.call(features, neighbours.forward)


@untraced
def average_pool(features: Tensor, neighbours: Neighbours) -> Tensor:
    """The mean of the input rows in each window, or 0 without any. Empty cells do not count."""
    check_features("average_pool", features, neighbours)
    return AveragePool.call(features, neighbours.forward)


def _wide_zeros(like: Tensor, rows: int) -> Tensor:
    return like.new_zeros(rows, like.shape[1], dtype=summing_dtype(like))


def _counts(links: Links) -> Tensor:
    return torch.bincount(links.pairs.targets, minlength=links.rows).clamp_min_(1)[:, None]


_POOLED = {"out": output("?rows channels", "features")}


@op("max_pool", features=any_floats("rows channels"), links=object, returns=_POOLED)
class MaxPool(Op):
    def forward(self, features: Tensor, links: Links) -> dict[str, Tensor]:
        out = features.new_full((links.rows, self.channels), -torch.inf)
        for _, sources, targets in links.spans():
            out[targets] = torch.maximum(out[targets], features[sources])
        return {"out": out}

    def backward(self, features: Tensor, links: Links, out: Tensor, grad_out: Tensor | None) -> dict[str, Tensor]:
        if grad_out is None:
            return {}
        total = _wide_zeros(grad_out, self.rows)
        for _, sources, targets in links.spans():
            total.index_add_(0, sources, grad_out[targets].where(features[sources] == out[targets], 0).to(total))
        return {"features": total.to(grad_out)}


@op("average_pool", features=any_floats("rows channels"), links=object, returns=_POOLED)
class AveragePool(Op):
    def forward(self, features: Tensor, links: Links) -> dict[str, Tensor]:
        total = _wide_zeros(features, links.rows)
        for _, sources, targets in links.spans():
            total.index_add_(0, targets, features[sources].to(total))
        return {"out": total.div_(_counts(links)).to(features)}

    def backward(self, links: Links, grad_out: Tensor | None) -> dict[str, Tensor]:
        if grad_out is None:
            return {}
        total = _wide_zeros(grad_out, self.rows)
        shares = grad_out.to(total) / _counts(links)
        for _, sources, targets in links.spans():
            total.index_add_(0, sources, shares[targets])
        return {"features": total.to(grad_out)}
