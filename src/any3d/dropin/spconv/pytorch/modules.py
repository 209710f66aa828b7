"""Containers, and dense layers that take sparse tensors."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from .core import SparseConvTensor

__all__ = [
    "Identity",
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "ToDense",
    "assign_name_for_sparse_modules",
]


class SparseModule(nn.Module):
    """`SparseSequential` gives such a module the sparse tensor, and any other only its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name, self._sparse_unique_name = name, ""


class SparseSequential(SparseModule):
    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, module in (*named, *kwargs.items()):
            if str(name) in self._modules:
                raise ValueError(f"SparseSequential: two modules are named {name!r}")
            self.add_module(str(name), module)

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def add(self, module: nn.Module, name: str | None = None) -> None:
        if name is None and (name := str(len(self))) in self._modules:
            raise KeyError(f"SparseSequential: a module is already named {name!r}")
        self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            assert module is not None
            if is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            elif len(input.indices):  # a normalisation would fail on no rows
                input = input.replace_feature(module(input.features))
        return input


class _OnFeatures(nn.Module):
    """Comes before a dense layer among a class's bases, and lets it take sparse tensors too."""

    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    pass


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    pass


class SparseReLU(_OnFeatures, nn.ReLU):
    pass


class SparseIdentity(_OnFeatures, nn.Identity):
    pass


class Identity(nn.Identity):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: Any) -> Any:
        x.grid = None
        return x


def is_spconv_module(module: Any) -> bool:
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


def is_sparse_conv(module: Any) -> bool:
    from .conv import SparseConvolution

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    for name, part in module.named_modules():
        if isinstance(part, SparseModule):
            part._sparse_unique_name = name
