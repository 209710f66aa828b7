"""Texture coordinates for any surface."""

import math
import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, op, output, untraced
from any3d.op.arguments import integer
from any3d.surface.flatten import flatten
from any3d.surface.inputs import FACES, VERTICES, check_faces, check_number
from any3d.surface.pack import pack

_OP = "unwrap"
DEFAULT_ANGLE = math.radians(65)


class Unwrapped(NamedTuple):
    vertices: Tensor
    """[vertices, 3], with a copy for each chart that meets there."""
    faces: Tensor
    """int32 [faces, 3], in the order and with the winding that they had."""
    uvs: Tensor
    """[vertices, 2], from 0 to 1. Every face runs counter-clockwise with u to the right and v upward."""
    sources: Tensor
    """int32 [vertices]: the row that each is a copy of."""
    charts: Tensor
    """int32 [faces], numbered from 0."""


@untraced
def unwrap(
    vertices: Tensor, faces: Tensor, size: int = 2048, *, padding: float = 2.0, max_angle: float = DEFAULT_ANGLE
) -> Unwrapped:
    """Cuts a surface into charts, flattens them, and packs them into a square texture.

    No face is turned over and no two overlap. No face is stretched or squeezed by more than 1.8 against the common
    scale, except one that is thinner than 1e-5 of the atlas, which is widened to that. The result repeats for the same
    input. Neighbours that are wound against each other go into different charts, so call `unify_winding` first.

    Args:
        size: The side of the texture, in texels.
        padding: The least distance between two charts, in texels. With too many charts it is less, with a warning.
        max_angle: How far, in radians, a chart's normals may stray from its axis. Less trades stretch for seams.
    """
    uvs, sources, faces, charts, gap = Unwrap.call(
        vertices, faces, integer(_OP, "size", size), float(padding), float(max_angle)
    )
    if gap < 0.999 * padding:
        warnings.warn(
            f"unwrap: {int(charts.max()) + 1} charts are too many for a texture of {size}, so they are only "
            f"{float(gap):.2g} texels apart",
            stacklevel=3,
        )
    return Unwrapped(vertices.index_select(0, sources), faces, uvs, sources, charts)


@op(
    _OP,
    vertices=VERTICES,
    faces=FACES,
    size=int,
    padding=2.0,
    max_angle=DEFAULT_ANGLE,
    returns={
        "uvs": output("?flat 2"),
        "sources": output("?flat", torch.int32),
        "flat_faces": output("face_count 3", torch.int32),
        "charts": output("face_count", torch.int32),
        "gap": output("1"),
    },
)
class Unwrap(Op):
    def measure(self) -> None:
        check_number(_OP, "size", self.size, 1, 2**16)
        check_number(_OP, "padding", self.padding, 0, self.size)
        check_number(_OP, "max_angle", self.max_angle, 0, math.pi / 2)

    def forward(self, vertices: Tensor, faces: Tensor) -> dict[str, Tensor]:
        check_faces(_OP, faces, len(vertices))
        uvs, gap, flat_faces, charts = vertices.new_empty(0, 2), self.padding, faces.clone(), faces.new_empty(0)
        if len(faces):
            flat = flatten(vertices.detach(), faces, self.max_angle)
            uvs, gap = pack(flat, self.size, self.padding)
            flat_faces, charts = flat.faces, flat.charts[flat.faces[:, 0]].int()
        sources = faces.new_empty(len(uvs)).index_put_((flat_faces,), faces)
        return {
            "uvs": uvs,
            "sources": sources,
            "flat_faces": flat_faces,
            "charts": charts,
            "gap": uvs.new_full((1,), gap),
        }
