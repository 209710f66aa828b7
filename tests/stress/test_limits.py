"""Input just past each documented limit is refused before anything of its size is copied or allocated."""

import math

import gsplat
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from any3d import attention, geometry, mesh, sparse, splat

PAST_INT32 = 2**31


class OnlySmallWork(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        sizes = [value.numel() for value in tree_leaves(args) if isinstance(value, torch.Tensor)]
        if any(argument.name == "size" for argument in function._schema.arguments):
            sizes += [math.prod(value) for value in args if isinstance(value, list)]
        assert function.is_view or max(sizes, default=0) <= 2**26, f"{function} on {max(sizes)} values"
        return function(*args, **kwargs or {})


def view(*shape, dtype=torch.float32):
    """Of any size, on one element."""
    return torch.ones((), dtype=dtype).expand(shape)


def ints(*shape):
    return view(*shape, dtype=torch.int32)


def draw(count=1, cameras=1, size=(8, 8)):
    gaussians = view(count, 3), view(count, 4), view(count, 3), view(count), view(count, 3)
    return splat.render(*gaussians, view(cameras, 4, 4), view(cameras, 3, 3), *size)


def splats(*leading):
    return splat.Splats(ints(*leading, 2), view(*leading, 2), view(*leading), view(*leading, 4), view(*leading, 3))


def screen_filling(count):
    return gsplat.isect_tiles(view(1, count, 2), ints(1, count, 2) * 4000, view(1, count), 16, 240, 135)


RAST, TRI, UV = view(1, 2, 2, 4), ints(1, 3), view(1, 2, 2, 2)
CASES = {
    "triangles": (lambda: mesh.rasterize(view(1, 3, 4), ints(889_192_448, 3), (2, 2)), 889_192_447),
    "triangles of a topology": (lambda: mesh.build_topology(ints(889_192_448, 3)), 889_192_447),
    "vertices": (lambda: mesh.rasterize(view(1, PAST_INT32, 4), TRI, (2, 2)), 2**31 - 1),
    "attributes": (lambda: mesh.interpolate(view(PAST_INT32, 1), RAST, TRI), 2**31 - 1),
    "vertices to antialias": (lambda: mesh.antialias(UV, RAST, view(PAST_INT32, 4), TRI), 2**31 - 1),
    "width of an image": (lambda: mesh.rasterize(view(1, 3, 4), TRI, (1, 2**24 + 1)), 2**24),
    "8 x 8 tiles": (lambda: mesh.rasterize(view(1, 3, 4), TRI, (2**24, 2**13 + 1)), 2**31),
    "width of a texture": (lambda: mesh.texture(view(1, 1, 2**24 + 1, 1), UV), 2**24),
    "Gaussians": (lambda: draw(PAST_INT32), 2**31 - 1),
    "cameras times Gaussians": (lambda: draw(2**16, 2**15), 2**31 - 1),
    "width of a splat image": (lambda: draw(size=(2**19 + 1, 1)), 2**19),
    "16 x 16 tiles": (lambda: splat.blend(splats(2, 1), 2**19, 2**19), 2**31 - 1),
    "splats": (lambda: splat.blend(splats(1, PAST_INT32), 8, 8), 2**31 - 1),
    "directions": (lambda: splat.harmonics(0, view(PAST_INT32, 3), view(PAST_INT32, 1, 3)), 2**31 - 1),
    "points": (lambda: splat.neighbour_distances(view(PAST_INT32, 3)), 2**31 - 1),
    "overlaps in gsplat's lists": (lambda: screen_filling(70_000), 2**31 - 1),
    "rows": (lambda: sparse.Sites(ints(PAST_INT32, 2), (4,), 2), 2**31 - 1),
    "size of a grid": (lambda: sparse.Sites(ints(1, 2), (PAST_INT32,), 2), 2**31 - 1),
    "cells": (lambda: sparse.Sites(ints(1, 4), (2**21,) * 3, 1), 2**63 - 1),
    "cells of an output": (lambda: sparse.transposed(sparse.Sites(ints(1, 4), (2**20,) * 3, 2), 2, 2), 2**63 - 1),
    "taps": (lambda: sparse.submanifold(sparse.Sites(ints(1, 2), (4,), 2), 2**16 + 1), 2**16),
    "packed tokens": (lambda: attention.attend_varlen(*[view(PAST_INT32, 1, 8)] * 3, [0, PAST_INT32]), 2**31 - 1),
    "faces": (lambda: geometry.rasterize_fragments(view(PAST_INT32, 3, 3), (2, 2)), 2**31 - 1),
    "width of fragments": (lambda: geometry.rasterize_fragments(view(1, 3, 3), (1, 2**20 + 1)), 2**20),
    "faces per pixel": (lambda: geometry.rasterize_fragments(view(1, 3, 3), (1, 1), faces_per_pixel=2**31), 2**31 - 1),
    "neighbours": (lambda: geometry.knn_points(view(1, 1, 3), view(1, 1, 3), PAST_INT32), 2**31 - 1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_error_names_the_limit_and_comes_before_any_large_work(case):
    call, limit = CASES[case]
    with OnlySmallWork(), pytest.raises(ValueError, match=rf"\b{limit}\b"):
        call()
