"""Surfels to images."""

from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from any3d.op import Zeros, op, output, trained
from any3d.op.arguments import blamed_on
from any3d.runtime import Program
from any3d.splat.absgrad import with_absgrad
from any3d.splat.blend import Canvas
from any3d.splat.lens import read_size
from any3d.splat.project_surfels import Surfels
from any3d.splat.tiles import list_tiles
from any3d.splat.traced import CANVAS, KEPT, TracedOp, in_passes, with_depth

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "blend_surfels"


class SurfelMaps(NamedTuple):
    """Each is [..., cameras, height, width, 1], but for the normals. A surfel's depth is that of its centre."""

    depths: Tensor
    """The sum of weight times depth. Divide it by `alphas` for the expected depth."""
    alphas: Tensor
    normals: Tensor
    """[..., 3]: the sum of weight times normal, in the camera's space."""
    medians: Tensor
    """The depth of the last surfel that more than half the light reaches."""
    distortions: Tensor
    """The sum over all ordered pairs of surfels of their weights times the distance between their depths."""

    @staticmethod
    def of(maps: Tensor) -> "SurfelMaps":
        return SurfelMaps(*(part.contiguous() for part in maps.movedim(-3, -1).split([1, 1, 3, 1, 1], -1)))


def blend_surfels(
    surfels: Surfels, width: int, height: int, *, backgrounds: Tensor | None = None
) -> tuple[Tensor, SurfelMaps]:
    """`blend` for the result of `project_surfels`. Each pixel's ray meets each disc, which is at least a pixel wide.

    Args:
        backgrounds: [..., cameras, channels], or [channels] for all.

    Returns:
        The images, [..., cameras, height, width, channels], and the maps. All of them have gradients.
    """
    splats, (width, height) = surfels.splats, read_size(_OP, width, height)
    colors, backgrounds = with_depth(_OP, splats.colors, splats.depths, backgrounds)
    try:
        canvas = Canvas(splats.depths.shape[:-1], width, height, list_tiles(splats, width, height, False, None))
    except (TypeError, ValueError) as error:
        raise blamed_on(_OP, error) from None
    images, maps = blend_listed_surfels(splats.means2d, surfels.discs, colors, backgrounds, canvas)
    return images[..., :-1].contiguous(), SurfelMaps.of(maps)


def blend_listed_surfels(
    means2d: Tensor, discs: Tensor, colors: Tensor, backgrounds: Any, canvas: Canvas
) -> tuple[Tensor, Tensor]:
    """The images, and the maps as [..., 7, height, width]. But under Inria's rules, the last colour is the depth."""
    absolute = None
    if canvas.report_absgrad is not None:
        absolute, means2d, discs, colors = with_absgrad(canvas.report_absgrad, means2d, discs, colors)
    rest = absolute, *canvas.lists, canvas.images, canvas.width, canvas.height, canvas.inria
    return in_passes(
        _OP, lambda *seen: BlendSurfels.call(means2d, discs, *seen, *rest), colors, backgrounds, canvas.images
    )


@op(
    _OP,
    means2d=trained("*splats 2"),
    discs=trained("*splats 13"),
    colors=trained("*splats channels"),
    backgrounds=trained("*images channels").optional,
    absolute=trained("*splats 2").optional,  # as for `Blend`
    **CANVAS,
    inria=False,
    returns={
        "image": output("*image_shape"),
        "maps": output("*maps_shape"),
        "sums": output("pixels 3", kept=True),
        **KEPT,
    },
)
class BlendSurfels(TracedOp):
    def measure(self) -> None:
        super().measure()
        if self.inria and self.image_count != 1:
            raise ValueError(f"{_OP}: Inria's rules are for one image, got {self.image_count}")
        plane = self.height, self.width
        self.image_shape = (self.channels, *plane) if self.inria else (*self.images, *plane, self.channels)
        self.maps_shape = (7, *plane) if self.inria else (*self.images, 7, *plane)

    def plan(self) -> None:
        self.bind(_KERNELS, INRIA=self.inria, ABSGRAD="absolute" in self.shapes)

    def forward(
        self,
        means2d: Tensor,
        discs: Tensor,
        colors: Tensor,
        backgrounds: Tensor | None,
        ranges: Tensor,
        keys: Tensor,
        image: Tensor,
        maps: Tensor,
        sums: Tensor | None,
        remaining: Tensor | None,
        stops: Tensor | None,
    ) -> None:
        self.ahead(
            means2d, discs, colors, backgrounds, ranges, keys, image, maps, sums, remaining, stops, entries=keys.numel()
        )

    def backward(
        self,
        wanted: set[str],
        means2d: Tensor,
        discs: Tensor,
        colors: Tensor,
        backgrounds: Tensor | None,
        ranges: Tensor,
        keys: Tensor,
        sums: Tensor,
        remaining: Tensor,
        stops: Tensor,
        grad_image: Tensor | None,
        grad_maps: Tensor | None,
        grad_means2d: Zeros,
        grad_discs: Zeros,
        grad_colors: Zeros,
        grad_absolute: Zeros,
    ) -> dict[str, Tensor]:
        inputs = means2d, discs, colors, backgrounds, ranges, keys, sums, remaining, stops, grad_image, grad_maps
        self.back(*inputs, grad_discs, grad_means2d, grad_absolute, grad_colors, entries=keys.numel())
        return self.to_backgrounds(
            grad_image.movedim(0, -1) if self.inria and grad_image is not None else grad_image, remaining, wanted
        )
