"""From each face to a cloud of points, where `closest_point` goes the other way."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, floats, op, output
from any3d.primitives.point_tree import build_point_tree, tree_sizes
from any3d.runtime import Program
from any3d.surface.inputs import FACES, VERTICES, check_faces

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def closest_to_faces(vertices: Tensor, faces: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each face, the nearest of `points` [points, 3]. A face that repeats a vertex stands for an edge.

    Returns:
        The distances, the int64 rows of `points`, and [faces, 3] weights of each face's corners for its own end of that
        distance. A face that finds no finite point has infinity, -1 and zeros. Nothing has a gradient.
    """
    return ClosestToFaces.call(vertices, faces, points)


@op(
    "closest_to_faces",
    vertices=VERTICES,
    faces=FACES,
    points=floats("point_count 3"),
    returns={"distances": output("?faces"), "nearest": output("?faces", torch.int64), "weights": output("?faces 3")},
)
class ClosestToFaces(Op):
    def forward(self, vertices: Tensor, faces: Tensor, points: Tensor) -> dict[str, Tensor]:
        check_faces(self.name, faces, self.vertex_count)
        count, tree = self.face_count, build_point_tree(points.detach()[None])
        found = {
            "distances": points.new_empty(count),
            "nearest": tree.origins.new_empty(count),
            "weights": points.new_empty(count, 3),
        }
        _KERNELS.launch(
            self.name, count, vertices, faces, points, *tree, *found.values(), *tree_sizes(self.point_count), count
        )
        return found
