"""The image ops in plain PyTorch, as references in any precision."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.image.fill_unknown import FillUnknown
from any3d.image.photometric_loss import PhotometricLoss
from any3d.image.ssim import Ssim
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


def ssim(a: Tensor, b: Tensor) -> Tensor:
    bell = (-((torch.arange(11).to(a) - 5) ** 2) / 4.5).exp()

    def blurred(values: Tensor) -> Tensor:
        for axis in range(2, values.ndim):
            windows = torch.nn.functional.pad(values.movedim(axis, -1), (5, 5)).unfold(-1, 11, 1)
            values = (windows @ bell / bell.sum()).movedim(-1, axis)
        return values

    mean_a, mean_b = blurred(a), blurred(b)
    variances, covariance = blurred(a * a + b * b) - mean_a**2 - mean_b**2, blurred(a * b) - mean_a * mean_b
    return (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4) * (2 * covariance + 9e-4) / (variances + 9e-4)


@case(Ssim)
def _ssim_case() -> Sample:
    return Sample({"a": torch.rand(1, 2, 19, 35), "b": torch.rand(1, 2, 19, 35)}, ssim)


def photometric_loss(images: Tensor, targets: Tensor, ssim_weight: float = 0.2) -> Tensor:
    a, b = (each.reshape(-1, *each.shape[-3:]).movedim(3, 1) for each in (images, targets))
    return (a - b).abs().mean().lerp(1 - ssim(a, b).mean(), ssim_weight)


@case(PhotometricLoss)
def _loss_case() -> Sample:
    return Sample({"images": torch.rand(2, 19, 35, 2), "targets": torch.rand(2, 19, 35, 2)}, photometric_loss)
