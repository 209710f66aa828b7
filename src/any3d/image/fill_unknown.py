"""Filling the empty parts of a picture, such as the gaps between the charts of a texture."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Input, Op, floats, op, output
from any3d.runtime import Program, empty

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def fill_unknown(image: Tensor, known: Tensor) -> Tensor:
    """`image` [height, width, channels], with each pixel that is not `known` [height, width] filled from those near it.

    Known pixels are averaged down a pyramid, and the gaps are filled on the way back up. Known pixels stay exactly as
    they are, and unknown ones are never read. If none is known, the result is zero. It passes no gradient.
    """
    return FillUnknown.call(image, known)


@op(
    "fill_unknown",
    image=floats("height width channels"),
    known=Input("height width", (torch.bool,)),
    returns={"out": output("height width channels")},
)
class FillUnknown(Op):
    def forward(self, image: Tensor, known: Tensor, out: Tensor) -> None:
        if image.numel():
            _fill(image, known, out)


def _fill(image: Tensor, known: Tensor, out: Tensor) -> None:
    height, width, channels = image.shape
    halved = (height + 1) // 2, (width + 1) // 2
    coarse = empty(*halved, channels, device=image.device)
    coarse_known = empty(*halved, dtype=torch.bool, device=image.device)
    _KERNELS.launch("fill_unknown_down", coarse.numel(), image, known, coarse, coarse_known, height, width, channels)
    if halved != (1, 1):
        _fill(coarse, coarse_known, coarse)
    _KERNELS.launch("fill_unknown_up", image.numel(), image, known, coarse, out, height, width, channels)
