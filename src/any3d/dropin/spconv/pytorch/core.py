"""spconv's tensor."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from any3d.op.arguments import shape_error
from any3d.sparse import Sites
from any3d.sparse.window import per_axis

from ..core import ConvAlgo
from ._maps import IndiceData, IndiceDict, Level

_OP = "SparseConvTensor"


class SparseConvTensor:
    """`features` [N, channels] on the cells that `indices` [N, 1 + axes] names: the item of the batch comes first."""

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Iterable[Any],
        batch_size: Any,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[str, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        if benchmark or enable_timer:
            raise NotImplementedError(f"{_OP}: any3d has no benchmark or enable_timer; use torch.profiler")
        self.spatial_shape, self.batch_size = [int(size) for size in spatial_shape], int(batch_size)
        if not isinstance(features, Tensor) or not isinstance(indices, Tensor):
            kinds = f"{type(features).__name__} and {type(indices).__name__}"
            raise TypeError(f"{_OP}: features and indices must be tensors, got {kinds}")
        if features.ndim != 2:
            raise shape_error(_OP, "features", "[N, channels]", features)
        if indices.ndim != 2 or indices.shape[1] != 1 + len(self.spatial_shape):
            raise shape_error(_OP, "indices", f"[N, {1 + len(self.spatial_shape)}] for {self.spatial_shape}", indices)
        self._features, self.indices = features, indices
        self.indice_dict = indice_dict if isinstance(indice_dict, IndiceDict) else IndiceDict(indice_dict or ())
        self.grid, self.voxel_num, self.force_algo = _NO_GRID if grid is None else grid, voxel_num, force_algo
        # Programs copy these from tensor to tensor.
        self.benchmark, self.thrust_allocator, self._timer, self.int8_scale = False, None, None, None
        self.benchmark_record: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, value: Tensor) -> None:
        # Programs tell spconv 2 from spconv 1 by this error, or by the method.
        raise ValueError(f"{_OP}: features cannot be assigned; use x = x.replace_feature(features)")

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    @property
    def is_quantized(self) -> bool:
        return self._features.is_quantized

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The cells of [batch, *shape, channels] that are not all zero."""
        occupied = x.ne(0).any(-1)
        return cls(x[occupied], occupied.nonzero().int(), x.shape[1:-1], len(x))

    def dense(self, channels_first: bool = True) -> Tensor:
        self.sites()  # refuses coordinates outside the grid, which indexing would wrap around or crash on
        features = self._features
        out = features.new_zeros(self.batch_size, *self.spatial_shape, *features.shape[1:])
        out[self.indices.to(features.device).long().unbind(1)] = features
        return out.movedim(1 + len(self.spatial_shape), 1).contiguous() if channels_first else out

    def shadow_copy(self) -> "SparseConvTensor":
        return self.replace_feature(self._features)

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        tensor = object.__new__(SparseConvTensor)
        tensor.__dict__.update(self.__dict__, _features=feature, spatial_shape=list(self.spatial_shape))
        return tensor

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        tensor = self.replace_feature(self._features[valid_indices])
        tensor.indices, tensor.indice_dict = self.indices[valid_indices], IndiceDict()
        return tensor

    def find_indice_pair(self, key: str | None) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self._features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        return self.replace_feature(self._features + (other.features if isinstance(other, SparseConvTensor) else other))

    __radd__ = __add__

    def level(self) -> Level:
        """Not in spconv: the cache of this tensor's neighbour maps."""
        if not isinstance(self.indice_dict, IndiceDict):  # a program has put a plain dict there
            self.indice_dict = IndiceDict(self.indice_dict or ())
        return self.indice_dict.level

    def sites(self) -> Sites:
        """Not in spconv: the present coordinates, checked and hashed."""
        return self.level().sites(self.indices, self.spatial_shape, self.batch_size)


_NO_GRID = torch.empty(0)


def expand_nd(ndim: int, val: Any) -> list[int]:
    return list(per_axis("expand_nd", "val", val, ndim, 0))
