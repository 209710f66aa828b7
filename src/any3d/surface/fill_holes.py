"""Closing small holes."""

import torch
from torch import Tensor

from any3d.op import Op, op, output
from any3d.surface.boundaries import boundaries
from any3d.surface.inputs import FACES, VERTICES, Surface, check_faces, check_number


def fill_holes(vertices: Tensor, faces: Tensor, max_perimeter: float = float("inf")) -> Surface:
    """Closes each loop of `boundaries` that is shorter than `max_perimeter` with a fan of triangles.

    The fan meets at a new vertex, the mean of the middles of the loop's edges. Each new face is wound like the face
    beside it. New vertices and faces come after the old ones. A loop with a vertex that is not finite stays open.
    """
    centres, patches = FillHoles.call(vertices, faces, float(max_perimeter))
    return Surface(torch.cat([vertices, centres.to(vertices.dtype)]), torch.cat([faces.int(), patches]))


@op(
    "fill_holes",
    vertices=VERTICES,
    faces=FACES,
    max_perimeter=float,
    returns={"centres": output("?holes 3"), "patches": output("?patches 3", torch.int32)},
)
class FillHoles(Op):
    def forward(self, vertices: Tensor, faces: Tensor, max_perimeter: float) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        check_number(self.name, "max_perimeter", max_perimeter)
        ends, _, chains, is_loop = boundaries(faces)
        if not len(ends):
            return {"centres": vertices.new_empty(0, 3), "patches": faces.new_empty(0, 3)}
        chains, order = chains.sort(stable=True)
        ends, sizes = ends[order], order.new_zeros(len(is_loop)).index_add_(0, chains, torch.ones_like(order))
        start, end = vertices.detach()[ends].unbind(1)
        terms = torch.cat([(start + end) / 2, (end - start).norm(dim=1, keepdim=True)], 1)
        sums = torch.segment_reduce(terms.double(), "sum", lengths=sizes, unsafe=True)  # unlike atomics, it repeats
        is_filled = is_loop & (sums[:, 3] < max_perimeter)
        centre_of = is_filled.cumsum(0, dtype=torch.int32) + (len(vertices) - 1)
        patches = torch.cat([ends.flip(1), centre_of[chains, None]], 1)[is_filled[chains]]
        return {"centres": (sums[:, :3] / sizes[:, None]).float()[is_filled], "patches": patches}
