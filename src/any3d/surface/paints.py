"""What `bake` can take from a detailed surface: voxels round it, values at its vertices, or textures on it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import mesh, sparse
from any3d.op import arguments
from any3d.surface.dual_grid_quads import voxel_sites
from any3d.surface.inputs import check_faces, checked_rows


class Spots(NamedTuple):
    """Points of a surface."""

    points: Tensor
    """[n, 3]."""
    faces: Tensor
    """int32 [n]: the face that each lies on."""
    weights: Tensor
    """[n, 3]: the shares of that face's corners."""


Paint = Callable[[Spots], Tensor]
"""Gives [n, channels]. A row that is not finite means that nothing is known there."""


def blend(values: Tensor, corners: Tensor, weights: Tensor) -> Tensor:
    """[n, channels]: rows `corners` [n, 3] of `values`, mixed by `weights` [n, 3]."""
    return F.embedding_bag(corners, values, mode="sum", per_sample_weights=weights)


def vertex_paint(values: Tensor, faces: Tensor) -> Paint:
    """Interpolates `values` [rows, channels].

    `faces` names three of those rows for each face of the surface: its own, unless the values have seams.
    """
    return _interpolated("vertex_paint", checked_rows("vertex_paint", "values", values), faces)


def texture_paint(texture: Tensor, uvs: Tensor, faces: Tensor, boundary_mode: str = "wrap") -> Paint:
    """Reads `texture` [height, width, channels] bilinearly, as `mesh.texture` does, so its first row is at v = 0.

    `faces` names three rows of `uvs` [rows, 2] for each face of the surface.
    """
    uvs_at = _interpolated("texture_paint", checked_rows("texture_paint", "uvs", uvs, 2), faces)
    texture = arguments.floats("texture_paint", "texture", texture, uvs.device).detach()
    if texture.ndim != 3:
        raise arguments.shape_error("texture_paint", "texture", "[height, width, channels]", texture)
    return lambda spots: mesh.texture(texture[None], uvs_at(spots)[None, None], boundary_mode=boundary_mode)[0, 0]


def voxel_paint(
    values: Tensor, coords: Tensor, origin: Sequence[float] | Tensor, voxel_size: float | Sequence[float] | Tensor
) -> Paint:
    """Reads `values` [voxels, channels] as `sparse.sample_voxels` does. Nothing is known where there is no voxel.

    The voxel with `coords` i starts at `origin + i * voxel_size`.
    """
    values = F.pad(checked_rows("voxel_paint", "values", values), (0, 1), value=1)  # this channel is 0 beside them all
    coords = arguments.indices("voxel_paint", "coords", coords, values.device)
    if coords.shape != (len(values), 3):
        raise arguments.shape_error("voxel_paint", "coords", f"[{len(values)}, 3]", coords)
    sites = voxel_sites(coords)
    start, step = (torch.as_tensor(each, dtype=torch.float32, device=values.device) for each in (origin, voxel_size))

    def paint(spots: Spots) -> Tensor:
        found = sparse.sample_voxels(values, sites, (spots.points[None] - start) / step)[0]
        return found[:, :-1] / found[:, -1:]

    return paint


def _interpolated(op: str, values: Tensor, faces: Tensor) -> Paint:
    faces = checked_rows(op, "faces", faces, 3, values.device)
    check_faces(op, faces, len(values))

    def paint(spots: Spots) -> Tensor:
        if len(spots.faces) and (last := int(spots.faces.max())) >= len(faces):
            raise ValueError(
                f"{op}: faces must have a row for each face of the surface, got {len(faces)} for {last + 1}"
            )
        return blend(values, faces.index_select(0, spots.faces), spots.weights)

    return paint
