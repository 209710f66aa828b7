"""Vertex attributes at each pixel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.mesh.inputs import check_image, check_mesh, is_narrow, vertices_per_image
from any3d.op import Op, Zeros, indices, op, output, trained
from any3d.op.arguments import integer, shape_error
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def interpolate(
    attr: Tensor,
    rast: Tensor,
    tri: Tensor,
    rast_db: Tensor | None = None,
    diff_attrs: Sequence[int] | str | None = None,
) -> tuple[Tensor, Tensor]:
    """Blend the attributes of each pixel's three vertices.

    Args:
        attr: [batch or 1, vertices, channels] or [vertices, channels].
        rast: From `rasterize`. It may have been edited: an id or an index out of range counts as background.
        tri: Indices into `attr`, [triangles, 3]. They need not be those that were rasterized.
        rast_db: From `rasterize`; needed for `diff_attrs`.
        diff_attrs: The channels whose image-space derivatives are wanted, or "all". Negative ones count from the end.

    Returns:
        The attributes, [batch, height, width, channels], and (dA/dX, dA/dY) for each of `diff_attrs`,
        [batch, height, width, 2 * len(diff_attrs)]. Both are zero on the background. Gradients reach `attr`, the u and
        v of `rast`, and `rast_db`.
    """
    listed = _read_diff_attrs(diff_attrs)
    return Interpolate.call(attr, rast, tri, None if listed == () else rast_db, listed)


def _read_diff_attrs(diff_attrs: Any) -> tuple[int, ...] | None:
    """None stands for all channels."""
    if diff_attrs is None:
        return ()
    if isinstance(diff_attrs, str) and diff_attrs == "all":
        return None
    if isinstance(diff_attrs, str) or not hasattr(diff_attrs, "__iter__"):
        raise ValueError(f"interpolate: diff_attrs must be None, 'all' or a list of channels, got {diff_attrs!r}")
    return tuple([integer("interpolate", "each of diff_attrs", channel) for channel in diff_attrs])


@op(
    "interpolate",
    attr=trained("meshes vertices channels | vertices channels"),
    rast=trained("batch height width 4"),
    tri=indices("triangles 3"),
    rast_db=trained("batch height width 4").optional,
    diff_attrs=tuple,
    returns={"out": output("batch height width channels"), "out_da": output("batch height width derivatives")},
)
class Interpolate(Op):
    def measure(self) -> None:
        channels = self.channels
        if channels == 0:
            raise shape_error(self.name, "attr", "[..., vertices, channels], with channels > 0", self.shapes["attr"])
        check_mesh(self.name, self.triangles, "attr", self.vertices)
        check_image(self.name, self.height, self.width)
        self.vertices_per_image = vertices_per_image(self.name, "attr", self.shapes["attr"], self.batch)
        self.listed = list(range(channels) if self.diff_attrs is None else self.diff_attrs)
        if not all(-channels <= channel < channels for channel in self.listed):
            expected = f"name channels from {-channels} to {channels - 1}"
            raise ValueError(f"{self.name}: diff_attrs must {expected}, got {self.listed}")
        if self.listed and "rast_db" not in self.shapes:
            raise ValueError(f"{self.name}: rast_db must be given together with diff_attrs, got None")
        self.derivatives = 2 * len(self.listed)

    def plan(self) -> None:
        defines: dict[str, Any] = {"CHANNELS": self.channels, "DIFFS": len(self.listed)}
        if (listed := [channel % self.channels for channel in self.listed]) != list(range(len(listed))):
            defines["DIFF_ATTRS"] = ",".join(map(str, listed))
        defines["NARROW"] = is_narrow(*self.shapes.values(), self.batch * self.triangles)
        pixels = self.batch * self.height * self.width
        self.ahead, self.back = (
            _KERNELS.kernel(name, self.device, **defines).bind(
                pixels,
                triangles=self.triangles,
                vertices=self.vertices,
                vertices_per_image=self.vertices_per_image,
                pixels_per_image=self.height * self.width,
                pixels=pixels,
            )
            for name in ("interpolate_forward", "interpolate_backward")
        )

    def forward(
        self, attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Tensor | None, out: Tensor, out_da: Tensor
    ) -> None:
        self.ahead(attr, rast, tri, rast_db, out, out_da)

    def backward(
        self,
        attr: Tensor,
        rast: Tensor,
        tri: Tensor,
        rast_db: Tensor | None,
        grad_out: Tensor | None,
        grad_out_da: Tensor | None,
        grad_attr: Zeros | None,
        grad_rast: Tensor | None,
        grad_rast_db: Tensor | None,
    ) -> None:
        self.back(attr, rast, tri, rast_db, grad_out, grad_out_da, grad_attr, grad_rast, grad_rast_db)
