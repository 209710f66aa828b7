"""Neighbour maps: which input row lies under each tap of each output row."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import untraced
from any3d.primitives.hash_set import empty_hash_set
from any3d.runtime import Program, empty
from any3d.sparse.links import Links
from any3d.sparse.sites import Sites, grid_arguments, read_grid
from any3d.sparse.window import PerAxis, Window, window_on

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_NO_TAP = -1


class Neighbours(NamedTuple):
    """A window's links from one set of sites to another. Keep it for all the layers that share them."""

    source: Sites
    target: Sites
    window: Window
    forward: Links
    backward: Links
    mirrored: bool = False
    """Whether `backward` is just `forward`, to be read with the taps in reverse order."""

    def reversed(self) -> "Neighbours":
        """The map back onto the source: that of an inverse convolution."""
        backward = self.backward
        if self.mirrored:
            backward = _links(self.source, self.target, self.window, True, self.window.taps // 2)
        return Neighbours(self.target, self.source, self.window, backward, self.forward)

    @untraced
    def table(self) -> Tensor:
        """[taps, output rows]: the input row under each tap, or -1. The last axis of the window runs fastest."""
        return self.forward.find(None)


@untraced
def submanifold(sites: Sites, kernel_size: PerAxis, dilation: PerAxis = 1) -> Neighbours:
    """A window centred on each site, so that the output has the input's rows."""
    window = Window.read("submanifold", len(sites.shape), kernel_size, 1, 0, dilation)
    window = window._replace(padding=tuple(k // 2 * d for k, d in zip(window.size, window.dilation, strict=True)))
    centre = functools.reduce(lambda tap, size: tap * size + size // 2, window.size, 0)
    forward = _links(sites, sites, window, False, centre)
    if window.taps % 2:
        return Neighbours(sites, sites, window, forward, forward, mirrored=True)
    return Neighbours(sites, sites, window, forward, _links(sites, sites, window, True, centre))


@untraced
def strided(
    sites: Sites, kernel_size: PerAxis, stride: PerAxis = 1, padding: PerAxis = 0, dilation: PerAxis = 1
) -> Neighbours:
    """The window of `conv3d`. The output has a row wherever it holds a site, in the order of the coordinates."""
    window = Window.read("strided", len(sites.shape), kernel_size, stride, padding, dilation)
    return between(sites, _reach("strided", sites, window, window.coarse_shape(sites.shape), True), window)


@untraced
def transposed(
    sites: Sites,
    kernel_size: PerAxis,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    shape: Sequence[int] | None = None,
) -> Neighbours:
    """The window of `conv_transpose3d`. The output has a row on each cell that a site reaches, in their order.

    `shape` is the output's grid, by default that of `conv_transpose3d`.
    """
    window = Window.read("transposed", len(sites.shape), kernel_size, stride, padding, dilation)
    shape = window.fine_shape(sites.shape) if shape is None else shape
    if len(shape) != len(sites.shape):
        raise ValueError(f"transposed: shape must have {len(sites.shape)} axes like the sites, got {list(shape)}")
    return between(_reach("transposed", sites, window, shape, False), sites, window).reversed()


def between(fine: Sites, coarse: Sites, window: Window) -> Neighbours:
    """The map from `fine` to `coarse`, where both are given."""
    return Neighbours(fine, coarse, window, _links(coarse, fine, window, False), _links(fine, coarse, window, True))


def _links(own: Sites, other: Sites, window: Window, from_fine: bool, own_tap: int = _NO_TAP) -> Links:
    return Links(own.count, window.taps, own.device, functools.partial(_find, own, other, window, from_fine, own_tap))


def _find(own: Sites, other: Sites, window: Window, from_fine: bool, own_tap: int, sort_keys: Tensor | None) -> Tensor:
    device, taps = own.device, window.taps
    table = empty(taps, own.count, dtype=torch.int32, device=device)
    sizes = {"bits": other.bits, "taps": taps, "own_tap": own_tap, "from_fine": from_fine, "rows": own.count}
    sizes |= grid_arguments(other.shape, other.batch_size)
    tensors = own.indices, window_on(window, device), other.keys, other.owners, table, sort_keys
    _PROGRAM.kernel("neighbours_find", device).launch_unchecked(own.count, *tensors, **sizes)
    return table


def _reach(op: str, sites: Sites, window: Window, shape: Sequence[int], from_fine: bool) -> Sites:
    """The cells of a grid of `shape` that the window links to any of `sites`."""
    device, (shape, items) = sites.device, read_grid(op, shape, sites.batch_size)
    most = sites.count * (window.most_covering() if from_fine else window.taps)
    keys, bits = empty_hash_set(min(most, items * math.prod(shape)), device)
    sizes = {"bits": bits, "from_fine": from_fine, "rows": sites.count, **grid_arguments(shape, items)}
    reach = _PROGRAM.kernel("neighbours_reach", device).launch_unchecked
    reach(sites.count, sites.indices, window_on(window, device), keys, **sizes)
    return Sites.of_keys(keys, shape, items)
