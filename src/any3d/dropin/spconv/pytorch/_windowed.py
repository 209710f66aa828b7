"""What convolution and pooling layers share: a window, and the way from the input's sites to the output's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d import sparse
from any3d.sparse import Neighbours
from any3d.sparse.window import PerAxis, Window

from ..core import ConvAlgo
from ._maps import IndiceData, IndiceDict, Level
from .core import SparseConvTensor
from .modules import SparseModule

_VOXEL_COUNT = "max_num_voxels_during_training"


class WindowedModule(SparseModule):
    ndim: int

    def __init__(
        self,
        ndim: int,
        window: tuple[PerAxis, PerAxis, PerAxis, PerAxis],
        subm: bool,
        indice_key: str | None,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.kernel_size, self.stride, self.padding, self.dilation = map(list, Window.read(self.op, ndim, *window))
        self.ndim, self.subm, self.indice_key = ndim, subm, indice_key
        self.algo, self.record_voxel_count = algo or ConvAlgo.MaskImplicitGemm, record_voxel_count
        if record_voxel_count and not subm:
            self.register_buffer(_VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    @property
    def op(self) -> str:
        return type(self).__name__

    def get_max_num_voxels(self) -> Tensor | None:
        return self._buffers.get(_VOXEL_COUNT)

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "indice_key"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any, **options: Any) -> None:
        if (count := self.get_max_num_voxels()) is not None:
            state_dict.setdefault(prefix + _VOXEL_COUNT, torch.zeros_like(count))  # the checkpoint may not count them
        super()._load_from_state_dict(state_dict, prefix, *rest, **options)

    def _check_input(self, input: Any) -> None:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{self.op}: the input must be a SparseConvTensor, got {type(input).__name__}")
        if len(input.spatial_shape) != self.ndim:
            raise ValueError(f"{self.op}: the input must have {self.ndim} axes, got a grid of {input.spatial_shape}")

    def _slide(
        self, input: SparseConvTensor, op: Callable[[Neighbours], Tensor], fine_shape: list[int] | None = None
    ) -> SparseConvTensor:
        """Apply `op` along this layer's map. With `fine_shape` the layer is transposed, and has that output."""
        level, recipe = input.level(), self._recipe(fine_shape)
        # A map that is at hand is used at once, so that the GPU has work while the host learns whether it still holds.
        known = level.sites_with(*recipe)
        still_holds = known and known.start_matching(input.indices, input.spatial_shape, input.batch_size)
        if known and still_holds:
            neighbours, next_level = level.map(known, *recipe)
            features = op(neighbours)
        if not (still_holds and still_holds()):
            neighbours, next_level = level.map(input.sites(), *recipe)
            features = op(neighbours)
        output = self._output(input, features, neighbours, next_level)
        if (key := self.indice_key) is not None:
            if (earlier := output.indice_dict.get(key)) is not None and self.subm and not earlier.is_subm:
                raise ValueError(f"{self.op}: indice_key {key!r} already names a layer that is not submanifold")
            output.indice_dict[key] = IndiceData(neighbours, level, fine_shape is not None)
        return output

    def _recipe(self, fine_shape: list[int] | None) -> tuple[Any, ...]:
        """The function that makes this layer's map, and its arguments after the sites."""
        if self.subm:
            return sparse.submanifold, tuple(self.kernel_size), tuple(self.dilation)
        window = map(tuple, (self.kernel_size, self.stride, self.padding, self.dilation))
        return (sparse.strided, *window) if fine_shape is None else (sparse.transposed, *window, tuple(fine_shape))

    def _output(
        self, input: SparseConvTensor, features: Tensor, neighbours: Neighbours, level: Level
    ) -> SparseConvTensor:
        output, target = input.replace_feature(features), neighbours.target
        output.indice_dict = IndiceDict(input.indice_dict, level)
        if not self.subm:
            output.indices, output.spatial_shape = target.indices.clone(), list(target.shape)
            if (count := self.get_max_num_voxels()) is not None:
                count.clamp_min_(target.count)
        return output
