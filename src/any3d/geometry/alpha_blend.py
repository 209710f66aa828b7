"""A soft silhouette from fragments."""

from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.arguments import floats, long_indices, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty, empty_like

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "alpha_blend"


@untraced
def alpha_blend(distances: Tensor, face_ids: Tensor, sigma: float) -> Tensor:
    """The chance that some face covers a pixel, where each does with the chance sigmoid(-distance / sigma).

    `distances` and `face_ids` are [..., faces_per_pixel], from `rasterize_fragments`. The result lacks the last axis.
    """
    return _AlphaBlend.call(*read_blend(distances, face_ids, sigma))


def read_blend(distances: Any, face_ids: Any, sigma: float) -> tuple[Tensor, Tensor, float]:
    distances = floats(_OP, "distances", distances)
    face_ids = long_indices(_OP, "face_ids", face_ids, distances.device)
    if distances.ndim == 0 or face_ids.shape != distances.shape:
        raise shape_error(_OP, "face_ids", f"{list(distances.shape)} like distances, with at least one axis", face_ids)
    if not sigma > 0:
        raise ValueError(f"{_OP}: sigma must be greater than 0, got {sigma}")
    return distances, face_ids, float(sigma)


def alpha_blend_backward(distances: Tensor, face_ids: Tensor, sigma: float, alphas: Tensor, grad: Tensor) -> Tensor:
    """For checked arguments."""
    device, count = distances.device, distances.numel()
    out = empty_like(distances, device)
    kernel = _PROGRAM.kernel("alpha_blend_backward", device)
    kernel.launch(count, distances, face_ids, alphas, grad, out, sigma, distances.shape[-1], count)
    return out


class _AlphaBlend(KernelFunction):
    @staticmethod
    def compute(distances: Tensor, face_ids: Tensor, sigma: float) -> Tensor:
        alphas = empty(*distances.shape[:-1], device=distances.device)
        kernel = _PROGRAM.kernel("alpha_blend_forward", distances.device)
        kernel.launch(alphas.numel(), distances, face_ids, alphas, sigma, distances.shape[-1], alphas.numel())
        return alphas

    @staticmethod
    def forward(ctx: Any, distances: Tensor, face_ids: Tensor, sigma: float) -> Tensor:
        alphas = _AlphaBlend.compute(distances, face_ids, sigma)
        ctx.save_for_backward(distances, face_ids, alphas)
        ctx.sigma = sigma
        return alphas

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        distances, face_ids, alphas = ctx.saved_tensors
        return alpha_blend_backward(distances, face_ids, ctx.sigma, alphas, grad), None, None
