"""What all the ops on surfaces take and check."""

from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import arguments, floats, indices

MOST_FACES = 2**28
"""So that twice the number of a corner fits in 31 bits."""

VERTICES, FACES = floats("vertex_count 3"), indices("face_count 3")
_SAMPLE = 1024


class Surface(NamedTuple):
    vertices: Tensor
    """[vertices, 3]."""
    faces: Tensor
    """int32 [faces, 3]."""


def checked_rows(
    op: str, name: str, value: Tensor, columns: int | None = None, device: torch.device | None = None
) -> Tensor:
    """A table that no op's declaration checks, as int32 if its name ends in "faces", and else as float32."""
    rows = (arguments.indices if name.endswith("faces") else arguments.floats)(op, name, value, device)
    if rows.ndim != 2 or not rows.shape[1] or columns not in (None, rows.shape[1]):
        raise arguments.shape_error(op, name, f"[rows, {columns or 'channels'}]", rows)
    return rows.detach()


def check_faces(op: str, faces: Tensor, vertex_count: int = 2**31) -> None:
    """Refuses an index out of range, so that kernels need not look for one. It waits for the GPU."""
    arguments.check_limit(op, "the number of faces", len(faces), MOST_FACES)
    if not len(faces):
        return
    low, high = torch.stack(faces.aminmax()).tolist()
    if low < 0 or high >= vertex_count:
        row = int(((faces < 0) | (faces > vertex_count - 1)).any(1).nonzero()[0])
        raise ValueError(
            f"{op}: faces must hold indices from 0 to {vertex_count - 1}, got {faces[row].tolist()} in row {row}"
        )


def check_number(op: str, name: str, value: float, least: float = 0, most: float = float("inf")) -> None:
    if not least <= value <= most:
        raise ValueError(f"{op}: {name} must be from {least} to {most}, got {value}")


def core_cube(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The centre [3] and side [1] of a cube round nearly all of a sample of the faces, which a stray cannot stretch."""
    sample = vertices[faces[:: len(faces) // _SAMPLE + 1].reshape(-1)].nan_to_num(0, 0, 0).sort(0).values
    low, high = sample[len(sample) // 50], sample[-1 - len(sample) // 50]
    side, whole = (high - low).amax(0, keepdim=True), (sample[-1] - sample[0]).amax(0, keepdim=True)
    return low / 2 + high / 2, side.where(side > 0, whole)  # the core of a padded mesh can be a single point
