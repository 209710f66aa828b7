"""The sizes of a layer's output."""

from collections.abc import Sequence

from any3d.sparse.window import Window

from ..core import ConvAlgo

__all__ = ["ConvAlgo", "get_conv_output_size", "get_deconv_output_size"]

_Sizes = Sequence[int]


def get_conv_output_size(
    input_size: _Sizes, kernel_size: _Sizes, stride: _Sizes, padding: _Sizes, dilation: _Sizes
) -> list[int]:
    window = Window.read("get_conv_output_size", len(input_size), kernel_size, stride, padding, dilation)
    return list(window.coarse_shape(input_size))


def get_deconv_output_size(
    input_size: _Sizes, kernel_size: _Sizes, stride: _Sizes, padding: _Sizes, dilation: _Sizes, output_padding: _Sizes
) -> list[int]:
    """As in spconv, `dilation` does not widen the grid, and what a dilated window puts beyond it is lost."""
    window = Window.read("get_deconv_output_size", len(input_size), kernel_size, stride, padding, 1)
    return [size + extra for size, extra in zip(window.fine_shape(input_size), output_padding, strict=True)]
