"""Pictures and their colours."""

import io
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from any3d.io.model import Texture


def open_image(data: bytes, name: str) -> Image.Image:
    """Only its header is read here."""
    try:
        return Image.open(io.BytesIO(data))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = (
            "it is KTX2" if data[1:7] == b"KTX 20" else "its format is unknown" if isinstance(error, OSError) else error
        )
        raise ValueError(f"cannot read the image {name}: {cause}") from None


def pixels(image: Image.Image, mode: str = "RGB") -> np.ndarray:
    """[height, width, channels] bytes, top row first."""
    try:
        if image.mode[0] in "IF":  # grey of 16 bits or in floats, which `convert` would clip instead of scaling
            values = np.asarray(image)
            image = Image.fromarray(
                (values.clip(0, 1) * 255 + 0.5 if image.mode == "F" else values >> 8).astype(np.uint8)
            )
        return np.array(image.convert(mode))
    except (OSError, SyntaxError) as error:
        raise ValueError(f"a texture is damaged: {error}") from None


def to_srgb(linear: Any) -> Any:
    """For arrays and tensors."""
    curve = linear.clip(min=0.0031308) ** (1 / 2.4) - 0.0031308 ** (1 / 2.4)
    return 12.92 * linear.clip(max=0.0031308) + 1.055 * curve


def to_linear(srgb: Any) -> Any:
    return srgb.clip(max=0.04045) / 12.92 + ((srgb.clip(min=0.04045) + 0.055) / 1.055) ** 2.4 - (0.09545 / 1.055) ** 2.4


def folded(uv: Tensor, texture: Texture, size: tuple[int, int]) -> Tensor:
    """Where a repeating, bilinear lookup finds what `texture` has at `uv` [..., 2]. `size` is its width and height."""
    axes = []
    for at, wrap, texels in zip(uv.unbind(-1), texture.wraps, size, strict=True):
        at = 1 - (at % 2 - 1).abs() if wrap == "mirror" else at
        at = ((at * texels).floor() + 0.5) / texels if texture.is_nearest else at
        axes.append(at if wrap == "repeat" else at.clamp(0.5 / texels, 1 - 0.5 / texels))
    return torch.stack(axes, -1)
