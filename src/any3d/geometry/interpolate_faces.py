"""The attributes of faces at each fragment."""

from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.arguments import floats, long_indices, shape_error, shaped
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty, empty_like, zeros_like

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "interpolate_faces"


@untraced
def interpolate_faces(attributes: Tensor, face_ids: Tensor, weights: Tensor) -> Tensor:
    """Mix the [faces, 3, channels] attributes of the corners by the `face_ids` and `weights` of `rasterize_fragments`.

    The result is shaped like `face_ids` with the channels after it, and is zero where an id is out of range. Gradients
    reach `attributes` and `weights`.
    """
    return _InterpolateFaces.call(*read_interpolation(attributes, face_ids, weights))


def read_interpolation(attributes: Any, face_ids: Any, weights: Any) -> tuple[Tensor, Tensor, Tensor]:
    attributes = floats(_OP, "attributes", attributes)
    if attributes.ndim != 3 or attributes.shape[1] != 3:
        raise shape_error(_OP, "attributes", "[faces, 3, channels]", attributes)
    face_ids = long_indices(_OP, "face_ids", face_ids, attributes.device)
    return attributes, face_ids, shaped(_OP, "weights", weights, attributes.device, (*face_ids.shape, 3))


def interpolate_faces_backward(
    attributes: Tensor, face_ids: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of `attributes` and `weights`, for checked arguments."""
    device, (faces, _, channels), count = attributes.device, attributes.shape, face_ids.numel()
    grads = zeros_like(attributes, device), empty_like(weights, device)
    kernel = _PROGRAM.kernel("interpolate_faces_backward", device)
    kernel.launch(count, attributes, face_ids, weights, grad, *grads, channels, faces, count)
    return grads


class _InterpolateFaces(KernelFunction):
    @staticmethod
    def compute(attributes: Tensor, face_ids: Tensor, weights: Tensor) -> Tensor:
        device, (faces, _, channels) = attributes.device, attributes.shape
        out = empty(*face_ids.shape, channels, device=device)
        kernel = _PROGRAM.kernel("interpolate_faces_forward", device)
        kernel.launch(out.numel(), attributes, face_ids, weights, out, channels, faces, face_ids.numel())
        return out

    @staticmethod
    def forward(ctx: Any, attributes: Tensor, face_ids: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(attributes, face_ids, weights)
        return _InterpolateFaces.compute(attributes, face_ids, weights)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        attributes, face_ids, weights = ctx.saved_tensors
        grad_attributes, grad_weights = interpolate_faces_backward(attributes, face_ids, weights, grad)
        return grad_attributes, None, grad_weights
