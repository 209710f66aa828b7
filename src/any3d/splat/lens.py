"""The camera models, and projecting Gaussians that are already in the cameras' frames."""

from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.op import Op, floats, op, output, trained
from any3d.op.arguments import choose, integer
from any3d.runtime import Program

MODELS = {"pinhole": "PINHOLE", "ortho": "ORTHO", "fisheye": "FISHEYE"}

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_MAX_EXTENT = 2**19  # keeps an image's tiles countable in 32 bits
_OP = "lens"


def read_size(op: str, width: Any, height: Any) -> tuple[int, int]:
    if type(width) is not int or type(height) is not int:
        width, height = integer(op, "width", width), integer(op, "height", height)
    if not (0 < width <= _MAX_EXTENT and 0 < height <= _MAX_EXTENT):
        raise ValueError(f"{op}: width and height must be from 1 to {_MAX_EXTENT}, got {width} and {height}")
    return width, height


def lens(
    means: Tensor, covars: Tensor, Ks: Tensor, width: int, height: int, camera_model: str = "pinhole"
) -> tuple[Tensor, Tensor]:
    """Means [..., cameras, N, 3] and covariances [..., cameras, N, 3, 3] to their images [..., 2] and [..., 2, 2]."""
    return Lens.call(means, covars, Ks, *read_size(_OP, width, height), camera_model)


@op(
    _OP,
    means=trained("*scenes cameras N 3"),
    covars=trained("*scenes cameras N 3 3"),
    Ks=floats("*scenes cameras 3 3"),
    width=int,
    height=int,
    camera_model=str,
    returns={"means2d": output("*scenes cameras N 2"), "covars2d": output("*scenes cameras N 2 2")},
)
class Lens(Op):
    def measure(self) -> None:
        self.model = choose(_OP, "camera_model", self.camera_model, MODELS)

    def plan(self) -> None:
        count = self.scenes.numel() * self.cameras * self.N
        sizes = {"width": self.width, "height": self.height, "per_camera": self.N, "count": count}
        self.ahead = _KERNELS.kernel("lens_forward", self.device, MODEL=self.model).bind(count, **sizes)
        self.back = _KERNELS.kernel("lens_backward", self.device, MODEL=self.model).bind(count, **sizes)

    def forward(self, means: Tensor, covars: Tensor, Ks: Tensor, means2d: Tensor, covars2d: Tensor) -> None:
        self.ahead(means, covars, Ks, means2d, covars2d)

    def backward(
        self,
        means: Tensor,
        covars: Tensor,
        Ks: Tensor,
        grad_means2d: Tensor,
        grad_covars2d: Tensor,
        grad_means: Tensor,
        grad_covars: Tensor,
    ) -> None:
        self.back(means, covars, Ks, grad_means2d, grad_covars2d, grad_means, grad_covars)
