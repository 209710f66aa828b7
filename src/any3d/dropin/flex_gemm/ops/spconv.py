"""Sparse convolutions. The cache of neighbours that they return is to be passed back, as the original's is."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from any3d import sparse
from any3d.op import untraced
from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error
from any3d.sparse.neighbours import between
from any3d.sparse.window import PerAxis, Window

from ._grid import as_indices, read_shape


class Algorithm:
    EXPLICIT_GEMM = "explicit_gemm"
    IMPLICIT_GEMM = "implicit_gemm"
    IMPLICIT_GEMM_SPLITK = "implicit_gemm_splitk"
    MASKED_IMPLICIT_GEMM = "masked_implicit_gemm"
    MASKED_IMPLICIT_GEMM_SPLITK = "masked_implicit_gemm_splitk"


ALGORITHM = Algorithm.MASKED_IMPLICIT_GEMM_SPLITK
HASHMAP_RATIO = 2.0


def set_algorithm(algorithm: str) -> None:
    """All give the same result, so we choose by the device and the sizes."""
    globals()["ALGORITHM"] = algorithm


def set_hashmap_ratio(ratio: float) -> None:
    """Our tables size themselves."""
    globals()["HASHMAP_RATIO"] = ratio


class NeighborCache:
    def __init__(self, neighbours: sparse.Neighbours) -> None:
        self.neighbours = neighbours

    @property
    def neighbor_map(self) -> Tensor:
        """[rows, taps]: the input row under each tap, or the largest uint32."""
        return self.neighbours.table().T.contiguous().view(torch.uint32)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _kernel_size(op: str, weight: Tensor) -> Sequence[int]:
    check_tensor(op, "weight", weight, None, ALL_FLOATS)
    if weight.ndim != 5:
        raise shape_error(op, "weight", "[out, x, y, z, in]", weight)
    return weight.shape[1:4]


@untraced
def sparse_submanifold_conv3d(
    feats: Tensor,
    coords: Tensor,
    shape: Sequence[int],
    weight: Tensor,
    bias: Tensor | None = None,
    neighbor_cache: NeighborCache | None = None,
    dilation: PerAxis = (1, 1, 1),
) -> tuple[Tensor, NeighborCache]:
    op = "sparse_submanifold_conv3d"
    if neighbor_cache is None:
        sites = sparse.Sites(as_indices(coords), *read_shape(op, shape))
        neighbor_cache = NeighborCache(sparse.submanifold(sites, _kernel_size(op, weight), dilation))
    return sparse.convolve(feats, weight, neighbor_cache.neighbours, bias), neighbor_cache


@untraced
def sparse_conv3d(
    feats: Tensor,
    coords: Tensor,
    shape: Sequence[int],
    weight: Tensor,
    bias: Tensor | None = None,
    neighbor_cache: NeighborCache | None = None,
    out_coords: Tensor | None = None,
    stride: PerAxis = (1, 1, 1),
    padding: PerAxis = (0, 0, 0),
    dilation: PerAxis = (1, 1, 1),
) -> tuple[Tensor, Tensor, NeighborCache]:
    op = "sparse_conv3d"
    if neighbor_cache is None:
        sites = sparse.Sites(as_indices(coords), *read_shape(op, shape))
        window = Window.read(op, 3, _kernel_size(op, weight), stride, padding, dilation)
        if out_coords is None:
            neighbor_cache = NeighborCache(sparse.strided(sites, *window))
        else:
            target = sparse.Sites(as_indices(out_coords), window.coarse_shape(sites.shape), sites.batch_size)
            neighbor_cache = NeighborCache(between(sites, target, window))
    if out_coords is None:
        out_coords = neighbor_cache.neighbours.target.indices.clone()
    return sparse.convolve(feats, weight, neighbor_cache.neighbours, bias), out_coords, neighbor_cache


class SubMConv3dFunction:
    @staticmethod
    def apply(
        feats: Tensor, coords: Tensor, shape: Any, cache: Any, weight: Tensor, bias: Any = None, *rest: Any
    ) -> Any:
        return sparse_submanifold_conv3d(feats, coords, shape, weight, bias, cache, *rest)


class SparseConv3dFunction:
    @staticmethod
    def apply(
        feats: Tensor, coords: Tensor, shape: Any, cache: Any, weight: Tensor, bias: Any = None, *rest: Any
    ) -> Any:
        return sparse_conv3d(feats, coords, shape, weight, bias, cache, *rest)
