"""What makes texture coordinates sound, by trying every pair of faces, and baking texel by texel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import surface
from any3d.checking import CHECKS, Check, relative_error
from any3d.op.cases import Sample, case
from any3d.surface.twins.queries import closest_point
from any3d.surface.twins.scene import cube, sheet, torus
from any3d.surface.unwrap import Unwrap


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def areas(flat: Tensor) -> Tensor:
    """Of triangles [faces, 3, 2]. That of a clockwise one is negative."""
    return _cross(flat[:, 1] - flat[:, 0], flat[:, 2] - flat[:, 0]) / 2


def _near_pairs(flat: Tensor, reach: float) -> Tensor:
    low, high = flat.amin(1), flat.amax(1) + reach
    return ((low[:, None] < high) & (low < high[:, None])).all(2).fill_diagonal_(False).nonzero().T


def overlaps(flat: Tensor) -> int:
    """The pairs of counter-clockwise triangles that no edge of either parts."""
    first, second = flat[_near_pairs(flat, 0)]

    def is_parted(own: Tensor, other: Tensor) -> Tensor:
        inward = _cross((own.roll(-1, 1) - own)[:, :, None], other[:, None] - own[:, :, None])
        return (inward <= 0).all(2).any(1)

    return int((~is_parted(first, second) & ~is_parted(second, first)).sum()) // 2


def least_gap(flat: Tensor, charts: Tensor, reach: float) -> float:
    """The distance between the two nearest charts, or `reach` if it is more."""
    pairs = _near_pairs(flat, reach)
    own, other = flat[pairs[:, charts[pairs[0]] != charts[pairs[1]]]]
    sides, to_corner = (own.roll(-1, 1) - own)[:, :, None], other[:, None] - own[:, :, None]
    along = ((to_corner * sides).sum(3, keepdim=True) / sides.square().sum(3, keepdim=True)).clamp(0, 1)
    return float(F.pad((to_corner - along * sides).norm(dim=3).flatten(), (0, 1), value=reach).min())


def stretches(triangles: Tensor, flat: Tensor) -> Tensor:
    """[faces, 2]: the most and the least length in space of a step in the picture, where 1 is the common scale."""
    edges, steps = triangles[:, 1:] - triangles[:, :1], flat[:, 1:] - flat[:, :1]
    scale = (2 * areas(flat).abs().sum() / torch.linalg.cross(*edges.unbind(1)).norm(dim=1).sum()).sqrt()
    return torch.linalg.svdvals(torch.linalg.solve_ex(steps, edges)[0].nan_to_num(0, 0, 0)) * scale


@case(Unwrap, tolerance=0.0)
def _unwrap_case() -> Sample:
    """A cube and a piece of a cylinder, both of which can be laid flat without any stretch."""
    turn, height = torch.cartesian_prod(torch.linspace(-0.9, 0.9, 5), torch.tensor([2.0, 3.5])).T
    vertices = torch.cat([cube(1).vertices, torch.stack([turn.sin(), turn.cos(), height], 1)])
    faces, size = torch.cat([cube(1).faces, sheet(5, 2) + 8]), 32

    def facts(*outputs: Tensor) -> Tensor:
        uvs, sources, flat_faces, charts, _ = (each.cpu() for each in outputs)
        flat = uvs.double()[flat_faces]
        is_same = torch.equal(sources[flat_faces], faces) and bool(((uvs >= 0) & (uvs <= 1)).all())
        is_apart = not overlaps(flat) and least_gap(flat * size, charts, 2) > 1.999
        is_even = bool((stretches(vertices.double()[faces], flat).log().abs() < 0.05).all())
        return torch.tensor([is_same, is_apart, is_even, bool((areas(flat) > 0).all()), bool(areas(flat).sum() > 0.3)])

    return Sample({"vertices": vertices, "faces": faces, "size": size}, lambda: torch.ones(5), facts)


def bake(triangles: Tensor, flat: Tensor, source: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The closest point of `source` for each texel whose centre lies in a face, and a mask [size, size] of those."""
    centres = (torch.cartesian_prod(*[torch.arange(size)] * 2).flip(1) + 0.5) / size
    weights = _cross(flat.roll(-1, 1) - centres[:, None, None], flat.roll(1, 1) - centres[:, None, None])
    weights = weights / weights.sum(2, keepdim=True)
    is_inside, faces = (weights >= 0).all(2).max(1)
    points = (weights[torch.arange(size**2), faces, :, None] * triangles[faces]).sum(1)
    return closest_point(source, points[is_inside])[1], is_inside.view(size, size)


def _bake(device: torch.device) -> float:
    """The source is painted with its own coordinates."""
    source, size = torus(5, 4), 8
    vertices, faces, uvs = (
        torch.rand(6, 3) - 0.5,
        sheet(3, 2),
        torch.cartesian_prod(torch.arange(3), torch.arange(2)) / 3,
    )
    uvs = uvs + 0.1 * torch.rand(6, 2)
    want, is_inside = bake(vertices.double()[faces], uvs.double()[faces], source.vertices.double()[source.faces], size)
    there = surface.Surface(*(each.to(device) for each in source))
    got = surface.bake(vertices.to(device), faces.to(device), uvs.to(device), there, surface.vertex_paint(*there), size)
    return relative_error(got.values.cpu()[is_inside], want)


CHECKS["bake"] = Check(_bake, 1e-4)
