"""Carrying the look of a detailed surface over to the textures of a simpler one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.image import fill_unknown
from any3d.op import untraced
from any3d.op.arguments import integer, shape_error
from any3d.surface.build_bvh import build_bvh
from any3d.surface.components import split_creases
from any3d.surface.inputs import Surface, check_faces, check_number, checked_rows
from any3d.surface.normals import face_crosses, unit, vertex_normals
from any3d.surface.paints import Paint, Spots, blend, vertex_paint
from any3d.surface.queries import closest_point
from any3d.surface.tangents import frames, into_frames, vertex_tangents
from any3d.surface.unify_winding import unify_winding

_OP = "bake"
LARGEST_TEXTURE = 2**14
_GUTTER = 2.0  # in texels. A bilinear read at a chart's edge reaches 1.42 of them past it.
_SAMPLES_IN_A_STRIP = {"cpu": 2**18, "cuda": 2**22}  # they bound the memory, and on a CPU they stay in its cache


class Baked(NamedTuple):
    """The first row of each picture is at v = 0, as `mesh.texture` takes it. A picture file starts with the last."""

    values: Tensor
    """[size, size, channels], those of the paint."""
    normal_map: Tensor | None
    """[size, size, 3] of unit length: along u, along v, and outward. glTF stores (normal_map + 1) / 2."""
    tangents: Tensor | None
    """[vertices, 4]: glTF's TANGENT, with which a viewer decodes the normal map exactly."""


@untraced
@torch.no_grad()
def bake(
    vertices: Tensor,
    faces: Tensor,
    uvs: Tensor,
    source: Surface,
    paint: Paint,
    size: int,
    *,
    normals: Tensor | None = None,
    source_normals: Paint | None = None,
    samples: int = 1,
    lift: float = 0.0,
) -> Baked:
    """Gives each texel of a mesh with `uvs` [vertices, 2] the `paint` at the closest point of `source`.

    A texel within two of a face takes that face's nearest point, so the thinnest face gets its own colour. All other
    texels, and those where the paint is not finite, are filled from their surroundings, so that no background shows at
    any mip level. It passes no gradient.

    Args:
        paint: From `voxel_paint`, `vertex_paint` or `texture_paint`, or any function of `Spots`. It may have any
            channels, such as base colour, metallic, roughness and alpha.
        size: The side of the textures, at most 16,384.
        normals: [vertices, 3], with which the mesh will be drawn. If they are given, a normal map is baked too.
        source_normals: A paint of the source's normals, which may point to either side. By default they are smooth,
            except at edges that are sharper than 60 degrees.
        samples: Each texel is the mean of this many points along each side.
        lift: For thin walls. Where the closest point faces the other way, it is sought again from this far outside the
            mesh. About twice the distance between the two surfaces is right.
    """
    vertices = checked_rows(_OP, "vertices", vertices, 3)
    faces, uvs = checked_rows(_OP, "faces", faces, 3, vertices.device), _per_vertex("uvs", uvs, 2, vertices)
    check_faces(_OP, faces, len(vertices))
    check_number(_OP, "size", size := integer(_OP, "size", size), 1, LARGEST_TEXTURE)
    check_number(_OP, "samples", samples := integer(_OP, "samples", samples), 1, 8)
    check_number(_OP, "lift", lift)
    detailed = _Detailed(source, vertices.device, lift)
    if normals is not None:
        normals = unit(_per_vertex("normals", normals, 3, vertices))
        source_normals = source_normals or smooth_normals(*detailed.surface)
    tangents = None if normals is None else vertex_tangents(vertices, faces, uvs, normals)
    flat, outward = build_bvh(F.pad(uvs * size, (0, 1)), faces), unit(face_crosses(vertices, faces))

    def values_at(places: Tensor) -> Tensor:
        """[places, channels], which is not finite where nothing is known."""
        hits = closest_point(flat, places, _GUTTER)
        rows = (hits.faces >= 0).nonzero()[:, 0]
        on, weights = hits.faces[rows], hits.weights[rows]
        corners = faces.index_select(0, on)
        spots, is_found = detailed.closest_to(blend(vertices, corners, weights), outward.index_select(0, on))
        values = _painted("paint", paint, spots)
        if source_normals and normals is not None and tangents is not None:
            axes = frames(blend(normals, corners, weights), blend(tangents, corners, weights))
            bent = into_frames(_painted("source_normals", source_normals, spots, 3).nan_to_num(0, 0, 0), *axes)
            values = torch.cat([values, bent.where(bent[:, 2:] >= 0, -bent)], 1)
        whole = values.new_full((len(places), values.shape[1]), torch.nan)
        return whole.index_copy_(0, rows, values.where(is_found[:, None], torch.nan))

    texels = fill_unknown(*_sampled(values_at, size, samples, vertices.device))
    if normals is None:
        return Baked(texels, None, None)
    texels[..., -1] += 1e-6  # so that a texel without a normal is flat
    return Baked(texels[..., :-3], F.normalize(texels[..., -3:], dim=2), tangents)


def smooth_normals(vertices: Tensor, faces: Tensor) -> Paint:
    """A paint of normals that are smooth except at creases. Where the winding is mixed, they point to either side."""
    unified = unify_winding(faces)
    creased = split_creases(vertices, unified)
    corners = creased.faces.where((unified == faces).all(1, keepdim=True), creased.faces[:, [0, 2, 1]])
    return vertex_paint(vertex_normals(*creased), corners)


class _Detailed:
    def __init__(self, source: Surface, device: torch.device, lift: float) -> None:
        vertices, faces = source
        self.surface = Surface(
            checked_rows(_OP, "source.vertices", vertices, 3, device),
            checked_rows(_OP, "source.faces", faces, 3, device),
        )
        check_faces(_OP, self.surface.faces, len(vertices))
        self.tree, self.lift = build_bvh(*self.surface), lift
        if not len(self.tree.corners):
            raise ValueError(f"{_OP}: source must have a finite face, got none among {len(faces)}")
        self.outward = unit(face_crosses(*self.surface)) if lift else None

    def closest_to(self, points: Tensor, outward: Tensor) -> tuple[Spots, Tensor]:
        """Also a mask of the points that found one. The others get a place on the first face."""
        _, on, weights = closest_point(self.tree, points)
        if self.outward is not None:
            wrong = ((self.outward[on] * outward).sum(1) < 0).nonzero()[:, 0]
            again = closest_point(self.tree, points[wrong] + self.lift * outward[wrong])
            is_better = (self.outward[again.faces] * outward[wrong]).sum(1) > 0
            on[wrong[is_better]], weights[wrong[is_better]] = again.faces[is_better], again.weights[is_better]
        is_found, on = on >= 0, on.clamp(min=0)
        return Spots(
            blend(self.surface.vertices, self.surface.faces.index_select(0, on), weights), on, weights
        ), is_found


def _sampled(
    values_at: Callable[[Tensor], Tensor], size: int, samples: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The mean of each texel's known samples, and a mask of the texels that have one. It works strip by strip."""
    steps = ((torch.arange(size * samples, device=device) + 0.5) / samples).view(size, samples)
    height = max(_SAMPLES_IN_A_STRIP[device.type] // (size * samples**2), 1)
    texels, known = None, torch.empty(size, size, dtype=torch.bool, device=device)
    for first in range(0, size, height):
        rows = slice(first, first + height)
        x, y = torch.broadcast_tensors(steps[None, :, None, :], steps[rows, None, :, None])
        values = values_at(torch.stack([x, y, torch.zeros_like(x)], 4).view(-1, 3)).view(len(x), size, samples**2, -1)
        is_known = values.isfinite().all(3, keepdim=True)
        texels = values.new_empty(size, size, values.shape[3]) if texels is None else texels
        texels[rows], known[rows] = values.where(is_known, 0).sum(2) / is_known.sum(2), is_known.any(2)[..., 0]
    assert texels is not None
    return texels, known


def _per_vertex(name: str, values: Tensor, columns: int, vertices: Tensor) -> Tensor:
    values = checked_rows(_OP, name, values, columns, vertices.device)
    if len(values) != len(vertices):
        raise shape_error(_OP, name, f"[{len(vertices)}, {columns}], a row for each vertex", values)
    return values


def _painted(name: str, paint: Paint, spots: Spots, channels: int | None = None) -> Tensor:
    values = checked_rows(_OP, f"the result of {name}", paint(spots), channels, spots.points.device)
    if len(values) != len(spots.points):
        raise shape_error(_OP, f"the result of {name}", f"[{len(spots.points)}, channels], a row for each spot", values)
    return values
