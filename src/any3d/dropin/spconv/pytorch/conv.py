"""Convolution layers. A weight is [out, *kernel_size, in]."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from any3d import sparse
from any3d.op import untraced
from any3d.sparse.neighbours import between
from any3d.sparse.window import PerAxis, per_axis

from .. import constants
from ..core import ConvAlgo
from ._layouts import as_krsc
from ._windowed import WindowedModule
from .core import SparseConvTensor
from .modules import SparseModule
from .ops import get_deconv_output_size

_KINDS = "SubMConv", "SparseConv", "SparseConvTranspose", "SparseInverseConv"
__all__ = [f"{kind}{axes}d" for kind in _KINDS for axes in (1, 2, 3, 4)]


class SparseConvolution(WindowedModule):
    """`algo`, `fp32_accum` and `large_kernel_fast_algo` have no effect: sums are always made in float32."""

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(ndim, window, subm, indice_key, algo, record_voxel_count and not inverse, name)
        if groups != 1:
            raise NotImplementedError(f"{self.op}: groups must be 1, as in spconv, got {groups}")
        self.in_channels, self.out_channels, self.groups, self.fp32_accum = in_channels, out_channels, 1, fp32_accum
        self.transposed, self.inverse = transposed, inverse
        self.output_padding = list(per_axis(self.op, "output_padding", output_padding, ndim, 0))
        self.conv1x1 = math.prod(self.kernel_size) == 1 and (subm or math.prod(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"{self.op}: padding must be 0 where kernel_size and stride are 1, got {padding}")
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self.weight = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.bias: Tensor | None
        self.register_parameter("bias", nn.Parameter(self.weight.new_empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = max(self.in_channels * math.prod(self.kernel_size), 1) ** -0.5
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}, bias={self.bias is not None}"

    @untraced
    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        self._check_input(input)
        features = input.features

        def convolve(neighbours: sparse.Neighbours) -> Tensor:
            return sparse.convolve(features, self.weight, neighbours, self.bias, allow_tf32=constants.SPCONV_ALLOW_TF32)

        if self.conv1x1:
            # spconv reads this weight's memory as [in, out], and checkpoints were trained that way.
            weight = self.weight.reshape(self.in_channels, self.out_channels).T
            output = input.replace_feature(sparse.pointwise(features, weight, self.bias))
        elif self.inverse:
            neighbours, level = self._way_back(input)
            output = self._output(input, convolve(neighbours), neighbours, level)
        elif self.transposed:
            window = self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding
            output = self._slide(input, convolve, get_deconv_output_size(input.spatial_shape, *window))
        else:
            output = self._slide(input, convolve)
        return output if add_input is None else output + add_input

    def _way_back(self, input: SparseConvTensor) -> tuple[sparse.Neighbours, Any]:
        earlier = input.find_indice_pair(self.indice_key)
        if earlier is None or earlier.is_subm:
            keys = [key for key, entry in input.indice_dict.items() if not entry.is_subm]
            raise ValueError(
                f"{self.op}: indice_key must name an earlier strided or pooling layer, one of {keys}; "
                f"got {self.indice_key!r}"
            )
        if (self.kernel_size, input.spatial_shape) != (earlier.ksize, earlier.out_spatial_shape):
            raise ValueError(
                f"{self.op}: layer {self.indice_key!r} had kernel_size {earlier.ksize} and gave a grid of "
                f"{earlier.out_spatial_shape}, got {self.kernel_size} and {input.spatial_shape}"
            )
        sites, (source, target, window, *_) = input.sites(), earlier.neighbours
        if sites is target:
            return earlier.neighbours.reversed(), earlier.level
        # The rows have been pruned or reordered since.
        if sites.device != source.device:
            source = sparse.Sites(source.indices.to(sites.device), source.shape, source.batch_size)
        back = between(sites, source, window) if earlier.is_transposed else between(source, sites, window).reversed()
        return back, earlier.level

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any, **options: Any) -> None:
        errors = rest[-1]
        # mmdetection3d puts a loader of its own on SparseModule, which converts old weights and must see them as saved.
        is_replaced = SparseModule._load_from_state_dict is not nn.Module._load_from_state_dict
        if not is_replaced and isinstance(saved := state_dict.get(key := f"{prefix}weight"), Tensor):
            try:
                state_dict[key] = as_krsc(saved, tuple(self.weight_shape), self.conv1x1, errors)
            except ValueError as error:
                errors.append(f"{key}: {error}.")
                return
        super()._load_from_state_dict(state_dict, prefix, *rest, **options)


class _SubMConv(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        layer = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(*layer, subm=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name)


class _SparseConv(SparseConvolution):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        layer = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        options: dict[str, Any] = {"indice_key": indice_key, "algo": algo, "fp32_accum": fp32_accum, "name": name}
        super().__init__(*layer, transposed=self.transposed, record_voxel_count=record_voxel_count, **options)


class _SparseConvTranspose(_SparseConv):
    transposed = True


class _SparseInverseConv(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        layer = self.ndim, in_channels, out_channels, kernel_size
        super().__init__(
            *layer, bias=bias, inverse=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name
        )


class SubMConv1d(_SubMConv):
    ndim = 1


class SubMConv2d(_SubMConv):
    ndim = 2


class SubMConv3d(_SubMConv):
    ndim = 3


class SubMConv4d(_SubMConv):
    ndim = 4


class SparseConv1d(_SparseConv):
    ndim = 1


class SparseConv2d(_SparseConv):
    ndim = 2


class SparseConv3d(_SparseConv):
    ndim = 3


class SparseConv4d(_SparseConv):
    ndim = 4


class SparseConvTranspose1d(_SparseConvTranspose):
    ndim = 1


class SparseConvTranspose2d(_SparseConvTranspose):
    ndim = 2


class SparseConvTranspose3d(_SparseConvTranspose):
    ndim = 3


class SparseConvTranspose4d(_SparseConvTranspose):
    ndim = 4


class SparseInverseConv1d(_SparseInverseConv):
    ndim = 1


class SparseInverseConv2d(_SparseInverseConv):
    ndim = 2


class SparseInverseConv3d(_SparseInverseConv):
    ndim = 3


class SparseInverseConv4d(_SparseInverseConv):
    ndim = 4
