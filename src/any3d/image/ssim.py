"""Structural similarity (Wang and others, 2004)."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, op, output, trained
from any3d.op.arguments import check_limit, shape_error
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_TILE_WIDTH, _TILE_HEIGHT = 32, 16
_LARGEST_SIDE = 2**30


def ssim(a: Tensor, b: Tensor, *, c1: float = 0.01**2, c2: float = 0.03**2) -> Tensor:
    """The similarity at each pixel of `a` and `b`, which are [batch, channels, height, width] or volumes.

    The window is a Gaussian of 11 taps with a sigma of 1.5, and beyond the border both are zero. Take the mean for a
    loss, or that of all but the outer five pixels to leave the border out. Both get gradients.

    Args:
        c1, c2: They steady the two ratios. The defaults are for values from 0 to 1.
    """
    return Ssim.call(a, b, float(c1), float(c2))


def check_sides(op: str, sides: tuple[int, ...]) -> None:
    for side in sides:
        check_limit(op, "each side", side, _LARGEST_SIDE)


def tiles_of(height: int, width: int) -> int:
    return -(-height // _TILE_HEIGHT) * -(-width // _TILE_WIDTH)


@op(
    "ssim",
    a=trained("*shape"),
    b=trained("*shape"),
    c1=0.01**2,
    c2=0.03**2,
    returns={"similarity": output("*shape"), "slopes": output("*shape 4", kept=True)},
)
class Ssim(Op):
    def measure(self) -> None:
        if len(self.shape) not in (4, 5):
            raise shape_error(
                self.name, "a", "[batch, channels, height, width], or with a depth before those two", self.shape
            )
        check_sides(self.name, self.shape[2:])

    def plan(self) -> None:
        (height, width), is_volume, slices = self.shape[-2:], len(self.shape) == 5, self.shape[:-2].numel()
        sizes = {"slices": slices, "depth": self.shape[2] if is_volume else 1, "height": height, "width": width}
        blocks = slices * tiles_of(height, width)
        ahead, back = (
            _KERNELS.kernel(f"ssim_{way}", self.device, IS_VOLUME=is_volume) for way in ("forward", "backward")
        )
        self.ahead = ahead.bind(blocks * ahead.block, c1=self.c1, c2=self.c2, **sizes)
        self.back = back.bind(blocks * back.block, **sizes)

    def forward(self, a: Tensor, b: Tensor, similarity: Tensor, slopes: Tensor | None) -> None:
        self.ahead(a, b, similarity, slopes)

    def backward(
        self,
        a: Tensor,
        b: Tensor,
        slopes: Tensor,
        grad_similarity: Tensor,
        grad_a: Tensor | None,
        grad_b: Tensor | None,
    ) -> None:
        self.back(a, b, slopes, grad_similarity, grad_a, grad_b)
