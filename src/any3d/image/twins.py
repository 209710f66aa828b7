"""The image ops in plain PyTorch, as references in any precision."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.image.fill_unknown import FillUnknown
from any3d.op.cases import Sample, case


def fill_unknown(image: Tensor, known: Tensor) -> Tensor:
    height, width = known.shape
    image = image.where(known[..., None], 0)
    if height == width == 1:
        return image
    layers = torch.cat([image, known[..., None]], 2).permute(2, 0, 1)
    sums = F.avg_pool2d(F.pad(layers, (0, width % 2, 0, height % 2)), 2).permute(1, 2, 0)
    coarse = fill_unknown(sums[..., :-1] / sums[..., -1:], sums[..., -1] > 0)
    blurred = F.interpolate(coarse.permute(2, 0, 1)[None], scale_factor=2, mode="bilinear")[0].permute(1, 2, 0)
    return image.where(known[..., None], blurred[:height, :width])


@case(FillUnknown)
def _case() -> Sample:
    return Sample({"image": torch.rand(13, 22, 3), "known": torch.rand(13, 22) < 0.1}, fill_unknown)
