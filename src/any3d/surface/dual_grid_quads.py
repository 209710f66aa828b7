"""From a dual grid back to a mesh."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Input, Op, indices, op, output
from any3d.op.arguments import blamed_on, check_shaped
from any3d.primitives.lists import OrderedLists
from any3d.runtime import Program
from any3d.sparse import Sites
from any3d.surface.inputs import Surface
from any3d.surface.mesh_to_dual_grid import LARGEST_GRID

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def dual_grid_to_mesh(coords: Tensor, offsets: Tensor, crossed: Tensor) -> Surface:
    """The mesh of a `DualGrid`, in voxels, with each quad cut along its shorter diagonal.

    Vertex i is that of voxel i, used or not, and passes its gradient to `offsets`. The grid stores no inside, so the
    winding is mixed. `unify_winding` mends that.
    """
    quads = dual_grid_quads(coords, crossed)
    vertices = coords + check_shaped("dual_grid_to_mesh", "offsets", offsets, coords.device, tuple(coords.shape))
    return Surface(vertices, split_quads(quads, is_first_shorter(vertices, quads)))


def dual_grid_quads(coords: Tensor, crossed: Tensor) -> Tensor:
    """int32 [quads, 4]: the rows of the four voxels round each crossed edge that has them all, by voxel and then axis.

    Args:
        coords: [voxels, 3], from 0 to below 2^20.
        crossed: [voxels, 3], as in `DualGrid`. A quad faces down its axis. If this is int8, one of -1 faces up it.
    """
    return DualGridQuads.call(coords, crossed)


def is_first_shorter(vertices: Tensor, quads: Tensor) -> Tensor:
    """Whether the diagonal from corner 0 to 2 is no longer than the other."""
    first, second = (
        (vertices.detach().index_select(0, quads[:, i]) - vertices.detach().index_select(0, quads[:, i + 2])).norm(
            dim=1
        )
        for i in (0, 1)
    )
    return first <= second


def split_quads(quads: Tensor, along_first: Tensor) -> Tensor:
    """Two triangles for each quad. It is cut from corner 0 to 2 where the mask `along_first` says so, else 1 to 3."""
    a, b, c, d = quads.unbind(1)
    corners = a, b, c.where(along_first, d), a.where(along_first, d), c.where(along_first, b), d.where(along_first, c)
    return torch.stack(corners, 1).view(-1, 3)


def voxel_sites(coords: Tensor) -> Sites:
    """A table of `coords` [voxels, 3] that needs no size of their grid."""
    return Sites(F.pad(coords, (1, 0)), (LARGEST_GRID,) * 3, 1)


@op(
    "dual_grid_quads",
    coords=indices("voxels 3"),
    crossed=Input("voxels 3", (torch.bool, torch.int8)),
    returns={"quads": output("?quads 4", torch.int32)},
)
class DualGridQuads(Op):
    def forward(self, coords: Tensor, crossed: Tensor) -> dict[str, Tensor]:
        try:
            voxels = voxel_sites(coords).as_voxels()
        except ValueError as error:
            raise blamed_on(self.name, error) from None
        count, flags = len(coords), crossed.view(torch.int8)
        _, corners = OrderedLists(count, self.device).fill(
            lambda *lists: _KERNELS.launch(self.name, count, coords, flags, *lists, count, **voxels), torch.int32
        )
        return {"quads": corners.view(-1, 4)}
