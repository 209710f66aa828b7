"""A soft silhouette from fragments."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, long_indices, op, output, trained
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def alpha_blend(distances: Tensor, face_ids: Tensor, sigma: float) -> Tensor:
    """The chance that some face covers a pixel, where each does with the chance sigmoid(-distance / sigma).

    `distances` and `face_ids` are [..., faces_per_pixel], from `rasterize_fragments`. The result lacks the last axis.
    """
    return AlphaBlend.call(distances, face_ids, float(sigma))


@op(
    "alpha_blend",
    distances=trained("*pixels faces_per_pixel"),
    face_ids=long_indices("*pixels faces_per_pixel"),
    sigma=float,
    returns={"alphas": output("*pixels")},
)
class AlphaBlend(Op):
    def measure(self) -> None:
        if not self.sigma > 0:
            raise ValueError(f"{self.name}: sigma must be greater than 0, got {self.sigma}")

    def plan(self) -> None:
        pixels, count = self.pixels.numel(), self.shapes["distances"].numel()
        shared = {"sigma": self.sigma, "per_pixel": self.faces_per_pixel}
        self.ahead = _KERNELS.kernel("alpha_blend_forward", self.device).bind(pixels, **shared, pixels=pixels)
        self.back = _KERNELS.kernel("alpha_blend_backward", self.device).bind(count, **shared, count=count)

    def forward(self, distances: Tensor, face_ids: Tensor, alphas: Tensor) -> None:
        self.ahead(distances, face_ids, alphas)

    def backward(
        self, distances: Tensor, face_ids: Tensor, alphas: Tensor, grad_alphas: Tensor, grad_distances: Tensor
    ) -> None:
        self.back(distances, face_ids, alphas, grad_alphas, grad_distances)
