"""fused-ssim, over `any3d.image`."""

from torch import Tensor

from any3d.image import ssim
from any3d.op.arguments import choose

__all__ = ["allowed_padding", "fused_ssim", "fused_ssim3d"]

allowed_padding = ["same", "valid"]


def fused_ssim(img1: Tensor, img2: Tensor, padding: str = "same", train: bool = True) -> Tensor:
    """The mean similarity. As in the original, only `img1` gets a gradient."""
    inside = choose("fused_ssim", "padding", padding, {"same": slice(None), "valid": slice(5, -5)})
    similarity = ssim(img1 if train else img1.detach(), img2.detach())
    return similarity[(slice(None),) * 2 + (inside,) * (img1.ndim - 2)].mean()


fused_ssim3d = fused_ssim
