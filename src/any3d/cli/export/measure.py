"""How far the export is from its source, at points that are spread evenly by area."""

import math

import torch
from torch import Tensor

from any3d import surface
from any3d.surface import Paint, Spots, Surface, Unwrapped
from any3d.surface.normals import face_crosses
from any3d.surface.paints import blend

_POINTS = 50_000
_BEST_PSNR = 10 * math.log10(12 * 255**2)  # that of rounding to 8 bits


def spots_on(mesh: Surface) -> Spots:
    """They are the same at each call."""
    totals = face_crosses(*mesh).double().norm(dim=1).cumsum(0)
    faces = torch.searchsorted(totals, (torch.arange(_POINTS, device=totals.device) + 0.5) / _POINTS * totals[-1])
    weights = torch.empty(_POINTS, 3).exponential_(generator=torch.Generator().manual_seed(0)).to(totals.device)
    weights /= weights.sum(1, keepdim=True)
    return Spots(blend(mesh.vertices, mesh.faces[faces], weights), faces.int(), weights)


def distances(start: Surface, end: Surface) -> Tensor:
    return surface.closest_point(surface.build_bvh(*end), spots_on(start).points).distances


def diagonal(mesh: Surface) -> float:
    return float((mesh.vertices.amax(0) - mesh.vertices.amin(0)).norm())


def used_share(cut: Unwrapped) -> float:
    return float(face_crosses(torch.nn.functional.pad(cut.uvs, (0, 1)), cut.faces)[:, 2].sum()) / 2


def color_psnr(source: Surface, paint: Paint, cut: Unwrapped, texels: Tensor) -> float:
    """Of the base colour at points of the export, against that of the closest point of the source."""
    spots = spots_on(Surface(cut.vertices, cut.faces))
    _, faces, weights = surface.closest_point(surface.build_bvh(*source), spots.points)
    want = paint(Spots(blend(source.vertices, source.faces[faces], weights), faces, weights))[:, :3]
    got = surface.texture_paint(texels[..., :3], cut.uvs, cut.faces)(spots)
    return -10 * math.log10(float((got - want).square().mean()) + 10 ** (-_BEST_PSNR / 10))
