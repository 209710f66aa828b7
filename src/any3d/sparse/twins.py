"""The sparse ops in plain PyTorch, slow and for any dtype. They compare coordinates, and use no neighbour map."""

import itertools

import torch
from torch import Tensor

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
