"""The camera models, and projecting Gaussians that are already in the cameras' frames."""

from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.arguments import choose, floats, integer, shape_error, shaped
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty

MODELS = {"pinhole": "PINHOLE", "ortho": "ORTHO", "fisheye": "FISHEYE"}

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_MAX_EXTENT = 2**19  # keeps an image's tiles countable in 32 bits
_OP = "lens"


def read_size(op: str, width: Any, height: Any) -> tuple[int, int]:
    width, height = integer(op, "width", width), integer(op, "height", height)
    if not (0 < width <= _MAX_EXTENT and 0 < height <= _MAX_EXTENT):
        raise ValueError(f"{op}: width and height must be from 1 to {_MAX_EXTENT}, got {width} and {height}")
    return width, height


@untraced
def lens(
    means: Tensor, covars: Tensor, Ks: Tensor, width: int, height: int, camera_model: str = "pinhole"
) -> tuple[Tensor, Tensor]:
    """Means [..., cameras, N, 3] and covariances [..., cameras, N, 3, 3] to their images [..., 2] and [..., 2, 2]."""
    means = floats(_OP, "means", means)
    if means.ndim < 3 or means.shape[-1] != 3:
        raise shape_error(_OP, "means", "[..., cameras, N, 3]", means)
    covars = shaped(_OP, "covars", covars, means.device, (*means.shape, 3))
    Ks = shaped(_OP, "Ks", Ks, means.device, (*means.shape[:-2], 3, 3))
    sizes = *read_size(_OP, width, height), means.shape[-2], means.numel() // 3
    return _Lens.call(means, covars, Ks, choose(_OP, "camera_model", camera_model, MODELS), sizes)


class _Lens(KernelFunction):
    @staticmethod
    def compute(means: Tensor, covars: Tensor, Ks: Tensor, model: str, sizes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        device, leading = means.device, means.shape[:-1]
        images = empty(*leading, 2, device=device), empty(*leading, 2, 2, device=device)
        _PROGRAM.kernel("lens_forward", device, MODEL=model).launch(sizes[-1], means, covars, Ks, *images, *sizes)
        return images

    @staticmethod
    def forward(ctx: Any, means: Tensor, covars: Tensor, Ks: Tensor, model: str, sizes: tuple[int, ...]) -> Any:
        ctx.save_for_backward(means, covars, Ks)
        ctx.model, ctx.sizes = model, sizes
        return _Lens.compute(means, covars, Ks, model, sizes)

    @staticmethod
    def gradients(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        saved = means, covars, _ = ctx.saved_tensors
        grads = empty(*means.shape, device=means.device), empty(*covars.shape, device=means.device)
        kernel = _PROGRAM.kernel("lens_backward", means.device, MODEL=ctx.model)
        kernel.launch(ctx.sizes[-1], *saved, *incoming, *grads, *ctx.sizes)
        return *grads, None, None, None
