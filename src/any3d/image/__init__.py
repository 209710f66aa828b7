"""Pictures and textures."""

from any3d.image.fill_unknown import fill_unknown
from any3d.image.photometric_loss import photometric_loss
from any3d.image.ssim import ssim

__all__ = ["fill_unknown", "photometric_loss", "ssim"]
