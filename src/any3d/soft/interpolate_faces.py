"""The attributes of faces at each fragment."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, Zeros, long_indices, op, output, trained
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def interpolate_faces(attributes: Tensor, face_ids: Tensor, weights: Tensor) -> Tensor:
    """Mix the [faces, 3, channels] attributes of the corners by the `face_ids` and `weights` of `rasterize_fragments`.

    The result is shaped like `face_ids` with the channels after it, and is zero where an id is out of range. Gradients
    reach `attributes` and `weights`.
    """
    return InterpolateFaces.call(attributes, face_ids, weights)


@op(
    "interpolate_faces",
    attributes=trained("faces 3 channels"),
    face_ids=long_indices("*fragments"),
    weights=trained("*fragments 3"),
    returns={"out": output("*fragments channels")},
)
class InterpolateFaces(Op):
    def plan(self) -> None:
        count = self.fragments.numel()
        sizes = {"channels": self.channels, "faces": self.faces, "count": count}
        self.ahead = _KERNELS.kernel("interpolate_faces_forward", self.device).bind(count * self.channels, **sizes)
        self.back = _KERNELS.kernel("interpolate_faces_backward", self.device).bind(count, **sizes)

    def forward(self, attributes: Tensor, face_ids: Tensor, weights: Tensor, out: Tensor) -> None:
        self.ahead(attributes, face_ids, weights, out)

    def backward(
        self,
        attributes: Tensor,
        face_ids: Tensor,
        weights: Tensor,
        grad_out: Tensor,
        grad_attributes: Zeros,
        grad_weights: Tensor,
    ) -> None:
        self.back(attributes, face_ids, weights, grad_out, grad_attributes, grad_weights)
