"""The normals of vertices and faces. They point to the side from which a face is wound counter-clockwise."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Op, Zeros, op, output, trained, untraced
from any3d.op.arguments import FLOATS, INDICES, check_limit, check_tensor, shape_error
from any3d.runtime import Program
from any3d.surface.inputs import FACES, MOST_FACES, check_faces

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def vertex_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """[vertices, 3]: the mean of the normals of each vertex's faces, weighted by area, at unit length.

    It is zero where there is no face, or where the normals cancel. It has a gradient, and never waits for the GPU, so
    a face with an index out of range is skipped rather than refused, as is one that is not finite.
    """
    return unit(VertexNormals.call(vertices, faces))


def shading_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """`vertex_normals` for a file. glTF allows no zero among them, so such a one points along z."""
    normals = vertex_normals(vertices, faces)
    normals[:, 2] += ~normals.any(1)
    return normals


@untraced
def face_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """[faces, 3], at unit length, with a gradient. It is zero for a face that has no area or is not finite."""
    for name, value, dtypes in ("vertices", vertices, FLOATS), ("faces", faces, INDICES):
        check_tensor("face_normals", name, value, getattr(vertices, "device", None), dtypes)
        if value.ndim != 2 or value.shape[1] != 3:
            raise shape_error("face_normals", name, f"[{name}, 3]", value)
    check_faces("face_normals", faces, len(vertices))
    return unit(face_crosses(vertices.float(), faces))


def face_crosses(vertices: Tensor, faces: Tensor) -> Tensor:
    """Normals whose length is twice the area, or zero where that is not finite."""
    a, b, c = (vertices.index_select(0, corner) for corner in faces.T)
    crosses = torch.linalg.cross(b - a, c - a)
    return crosses.where(crosses.isfinite().all(1, keepdim=True), 0)


def unit(vectors: Tensor) -> Tensor:
    """They are scaled first, since the square of a small face's normal underflows."""
    largest = vectors.detach().abs().amax(1, keepdim=True)
    return torch.nn.functional.normalize(vectors / largest.where(largest > 0, torch.inf), dim=1)


@op("vertex_normals", vertices=trained("vertex_count 3"), faces=FACES, returns={"sums": output("vertex_count 3")})
class VertexNormals(Op):
    def measure(self) -> None:
        check_limit(self.name, "the number of faces", self.face_count, MOST_FACES)

    def plan(self) -> None:
        sizes = {"face_count": self.face_count, "vertex_count": self.vertex_count}
        self.ahead = _KERNELS.kernel("vertex_normals_forward", self.device).bind(self.face_count, **sizes)
        self.back = _KERNELS.kernel("vertex_normals_backward", self.device).bind(self.face_count, **sizes)

    def forward(self, vertices: Tensor, faces: Tensor, sums: Zeros) -> None:
        self.ahead(vertices, faces, sums)

    def backward(self, vertices: Tensor, faces: Tensor, grad_sums: Tensor, grad_vertices: Zeros) -> None:
        self.back(vertices, faces, grad_sums, grad_vertices)
