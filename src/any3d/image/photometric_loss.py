"""The loss of 3D Gaussian Splatting (Kerbl and others, 2023)."""

import math
from pathlib import Path

import torch
from torch import Tensor

from any3d.image.ssim import check_sides, tiles_of
from any3d.op import Op, op, output, trained
from any3d.runtime import Program, allocator

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "photometric_loss"


def photometric_loss(images: Tensor, targets: Tensor, ssim_weight: float = 0.2) -> Tensor:
    """The mean of (1 - w) |images - targets| + w (1 - ssim), where w is `ssim_weight`. Both tensors get gradients.

    They are [..., height, width, channels], as the renderers give them, with values from 0 to 1. The border counts as
    in `ssim`. Pictures without pixels give 0.
    """
    return PhotometricLoss.call(images, targets, float(ssim_weight))


@op(
    _OP,
    images=trained("*batch height width channels"),
    targets=trained("*batch height width channels"),
    ssim_weight=0.2,
    returns={"loss": output(""), "slopes": output("*batch channels height width 4", kept=True)},
)
class PhotometricLoss(Op):
    def measure(self) -> None:
        check_sides(_OP, (self.height, self.width, self.channels))

    def plan(self) -> None:
        ahead, back = (_KERNELS.kernel(f"{_OP}_{way}", self.device) for way in ("forward", "backward"))
        slices, count = math.prod(self.batch) * self.channels, max(self.shapes["images"].numel(), 1)
        fixed = {"l1_weight": (1 - self.ssim_weight) / count, "ssim_weight": self.ssim_weight / count}
        fixed |= {"slices": slices, "height": self.height, "width": self.width, "channels": self.channels}
        threads = slices * tiles_of(self.height, self.width) * ahead.block
        self.ahead, self.back = ahead.bind(threads, **fixed), back.bind(threads, **fixed)
        self.new_shares = allocator((threads // ahead.block,), torch.float32, self.device)

    def forward(self, images: Tensor, targets: Tensor, slopes: Tensor | None) -> dict[str, Tensor]:
        self.ahead(images, targets, shares := self.new_shares(), slopes)
        return {"loss": shares.sum()}

    def backward(
        self,
        images: Tensor,
        targets: Tensor,
        slopes: Tensor,
        grad_loss: Tensor,
        grad_images: Tensor | None,
        grad_targets: Tensor | None,
    ) -> None:
        self.back(images, targets, slopes, grad_loss, grad_images, grad_targets)
