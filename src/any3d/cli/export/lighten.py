"""The geometry of the export: simplified, without specks and doubles, and wound one way."""

import math

import torch
from torch import Tensor

from any3d import surface
from any3d.surface import Surface
from any3d.surface.charts import total_area
from any3d.surface.normals import face_crosses

_SPECK_TEXELS = 4
_MOST_AREA_IN_SPECKS = 1e-3  # of the whole. A tree's leaves are each a speck, and must stay.
_LARGEST_HOLE = 0.5  # its perimeter, over the root of the whole area. The mouth of a cup has three times that.
_SHELL_FACES = 400_000, 8_000_000
_FACES_FOR_A_CELL = 6  # of area: two on each side, and half as many again where the surface is slanted


def lighten(mesh: Surface, most_faces: int, texture_size: int, remeshes: bool) -> tuple[Surface, bool]:
    """Also whether a viewer must draw both sides, because a part is open or faces inward."""
    mesh = surface.remove_duplicate_faces(*surface.remove_degenerate_faces(*mesh, min_area=math.inf))
    if not len(mesh.faces):
        return mesh, False
    mesh = surface.simplify(*_shell(mesh, most_faces) if remeshes else mesh, most_faces)
    mesh = surface.remove_duplicate_faces(*surface.remove_degenerate_faces(*mesh, min_area=math.inf))
    mesh = _without_specks(surface.split_non_manifold(*mesh), texture_size)
    faces = _wound_like_most(mesh)
    parts, is_open = surface.components(faces), bool((surface.pair_edges(faces) < 0).any())
    is_inside_out = bool((_volumes(mesh._replace(faces=faces), parts) < 0).any())
    return mesh._replace(faces=faces), is_open or is_inside_out


def _shell(mesh: Surface, most_faces: int) -> Surface:
    """The outer side of a shell round the mesh. The inner side of a closed part would only waste faces and texels."""
    area, side = total_area(*mesh), float((mesh.vertices.amax(0) - mesh.vertices.amin(0)).max())
    faces = min(max(8 * most_faces, _SHELL_FACES[0]), _SHELL_FACES[1])
    resolution = min(max(round(side / math.sqrt(_FACES_FOR_A_CELL * area / faces)), 16), 2**13)
    tree = surface.build_bvh(*surface.fill_holes(*mesh, _LARGEST_HOLE * math.sqrt(area)))
    shell = surface.remesh(tree, resolution)
    parts = surface.components(shell.faces)
    shell = surface.keep_faces(*shell, _volumes(shell, parts)[parts] > 0)
    # All the way back would bring the two sides of a sheet into one plane.
    return shell._replace(vertices=shell.vertices.lerp(surface.snap(tree, shell.vertices), 0.75))


def _without_specks(mesh: Surface, texture_size: int) -> Surface:
    parts = surface.components(mesh.faces)
    areas = _sums(face_crosses(*mesh).norm(dim=1), parts)
    shares, order = (areas / areas.sum()).sort(stable=True)
    is_speck = (shares < _SPECK_TEXELS / texture_size**2) & (shares.cumsum(0) < _MOST_AREA_IN_SPECKS)
    return surface.keep_faces(*mesh, ~is_speck[order.argsort()][parts])


def _wound_like_most(mesh: Surface) -> Tensor:
    """Each part follows the larger share of its own area."""
    unified, parts = surface.unify_winding(mesh.faces), surface.components(mesh.faces)
    votes = face_crosses(*mesh).norm(dim=1) * torch.where((unified == mesh.faces).all(1), 1, -1)
    return unified.where(_sums(votes, parts)[parts, None] >= 0, unified[:, [0, 2, 1]])


def _volumes(mesh: Surface, parts: Tensor) -> Tensor:
    """Six times that of each closed part. It is negative if the part faces inward."""
    return _sums((face_crosses(*mesh).double() * mesh.vertices[mesh.faces[:, 0]]).sum(1), parts)


def _sums(values: Tensor, parts: Tensor) -> Tensor:
    sums = values.new_zeros(int(parts.max()) + 1 if len(parts) else 0, dtype=torch.float64)
    return sums.index_add_(0, parts, values.double())
