"""Layers that take or give a list of tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .core import SparseConvTensor
from .functional import sparse_add
from .modules import SparseModule


class _Table(SparseModule):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size

    def _aligned_features(self, tensors: Sequence[SparseConvTensor]) -> list[Tensor]:
        first = tensors[0]
        for tensor in tensors[1:]:
            same_grid = (tensor.spatial_shape, tensor.batch_size) == (first.spatial_shape, first.batch_size)
            if not same_grid or not (tensor.indices is first.indices or torch.equal(tensor.indices, first.indices)):
                raise ValueError(
                    f"{type(self).__name__}: the tensors must have the same grid and the same indices, row by row; "
                    "AddTableMisaligned adds others"
                )
        return [tensor.features for tensor in tensors]


class JoinTable(_Table):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(self._aligned_features(input), 1))


class AddTable(_Table):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(functools.reduce(torch.add, self._aligned_features(input)))


class AddTableMisaligned(_Table):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(SparseModule):
    def add(self, module: nn.Module) -> "ConcatTable":
        self.add_module(str(len(self._modules)), module)
        return self

    def input_spatial_size(self, out_size: Any) -> Any:
        first: Any = self._modules["0"]
        return first.input_spatial_size(out_size)

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]
