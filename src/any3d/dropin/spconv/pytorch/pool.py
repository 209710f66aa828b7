"""Pooling layers."""

from torch import Tensor

from any3d import sparse
from any3d.op import untraced
from any3d.op.arguments import summing_dtype
from any3d.sparse.window import PerAxis

from ..core import ConvAlgo
from ._windowed import WindowedModule
from .core import SparseConvTensor
from .modules import SparseModule

__all__ = ["SparseGlobalAvgPool", "SparseGlobalMaxPool"]
__all__ += [f"Sparse{kind}Pool{axes}d" for kind, most in (("Max", 4), ("Avg", 3)) for axes in range(1, most + 1)]


class _Pool(WindowedModule):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding, dilation
        super().__init__(self.ndim, window, False, indice_key, algo, record_voxel_count, name)


class SparseMaxPool(_Pool):
    @untraced
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        # spconv starts each maximum from zero.
        return self._slide(input, lambda neighbours: sparse.max_pool(input.features, neighbours).relu())


class SparseAvgPool(_Pool):
    @untraced
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        return self._slide(input, lambda neighbours: sparse.average_pool(input.features, neighbours))


class _GlobalPool(SparseModule):
    """Gives [batch, channels], with zeros for an item that has no rows."""

    reduction: str

    def forward(self, input: SparseConvTensor) -> Tensor:
        features, items = input.features, input.sites().indices[:, :1].long()
        wide = features.to(summing_dtype(features))
        out = wide.new_zeros(input.batch_size, features.shape[1])
        return out.scatter_reduce(0, items.expand_as(wide), wide, self.reduction, include_self=False).to(features)


class SparseGlobalMaxPool(_GlobalPool):
    reduction = "amax"


class SparseGlobalAvgPool(_GlobalPool):
    reduction = "mean"


class SparseMaxPool1d(SparseMaxPool):
    ndim = 1


class SparseMaxPool2d(SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(SparseMaxPool):
    ndim = 3


class SparseMaxPool4d(SparseMaxPool):
    ndim = 4


class SparseAvgPool1d(SparseAvgPool):
    ndim = 1


class SparseAvgPool2d(SparseAvgPool):
    ndim = 2


class SparseAvgPool3d(SparseAvgPool):
    ndim = 3
