"""What to do with a mesh whose faces differ in their number of corners."""

from typing import Any

import torch
from torch import Tensor


class NonHomogeneousMeshError(ValueError):
    @property
    def message(self) -> str:
        return str(self)


def heterogeneous_mesh_handler_skip(*args: Any, **kwargs: Any) -> None:
    """With this handler, such a mesh is imported as None."""


def mesh_handler_naive_triangulate(
    vertices: Tensor, face_vertex_counts: Any, *features: Any, face_assignments: dict[str, Tensor] | None = None
) -> tuple[Any, ...]:
    """Makes a fan of each face.

    Args:
        features: Each has a value for every corner of every face, end to end, or is None.
        face_assignments: Each value lists faces, as [faces] or as [ranges, 2] of first and past-the-last faces.
    """
    counts = torch.as_tensor(face_vertex_counts).long()
    triangles = (counts - 2).clamp(min=0)
    starts = torch.nn.functional.pad(triangles.cumsum(0), (1, 0))
    faces = torch.repeat_interleave(triangles)
    first = (counts.cumsum(0) - counts)[faces]
    second = first + 1 + torch.arange(len(faces)) - starts[faces]
    corners = torch.stack([first, second, second + 1], 1)
    fans = [None if each is None else torch.as_tensor(each)[corners if len(each) else slice(0)] for each in features]
    result = vertices, torch.full_like(faces, 3), *fans
    if face_assignments is None:
        return result

    def renumbered(listed: Tensor) -> Tensor:
        if listed.ndim == 2:
            return starts[listed]
        return torch.tensor([new for old in listed.tolist() for new in range(starts[old], starts[old + 1])]).long()

    return *result, {name: renumbered(listed) for name, listed in face_assignments.items()}


heterogeneous_mesh_handler_naive_homogenize = mesh_handler_naive_triangulate
