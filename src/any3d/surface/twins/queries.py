"""Searches that try every face, and use no tree."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from any3d import surface
from any3d.checking import CHECKS, Check
from any3d.op.cases import Sample, case
from any3d.surface.build_bvh import BuildBvh, query_order
from any3d.surface.closest_to_faces import ClosestToFaces
from any3d.surface.queries import CastRays, ClosestPoint, SignedDistance
from any3d.surface.twins.scene import torus


def closest_point(triangles: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The distances and the closest points, for `triangles` [faces, 3, 3] and `points` [count, 3]."""
    sides, to_point = triangles.roll(-1, 1) - triangles, points[:, None, None] - triangles
    shares = ((to_point * sides).sum(3) / sides.square().sum(2)).nan_to_num(0).clamp(0, 1)
    normals = torch.nn.functional.normalize(torch.linalg.cross(sides[:, 0], sides[:, 1]), dim=1, eps=1e-300)
    is_over = ((torch.linalg.cross(sides[None], to_point) * normals[:, None]).sum(3) > 0).all(2, keepdim=True)
    dropped = points[:, None] - (to_point[:, :, 0] * normals).sum(2, keepdim=True) * normals
    on_edges = (triangles + shares[..., None] * sides).flatten(1, 2)
    candidates = torch.cat([on_edges, dropped.where(is_over, math.inf)], 1)
    distances, best = (candidates - points[:, None]).norm(dim=2).min(1)
    return distances, candidates[torch.arange(len(points)), best]


def signed_distance(triangles: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The sign is that of the winding number, for a closed surface that faces outward."""
    distances, closest = closest_point(triangles, points)
    rays = torch.nn.functional.normalize(triangles - points[:, None, None], dim=3)
    solid_angles = 2 * torch.atan2(rays.det(), 1 + (rays * rays.roll(1, 2)).sum((2, 3)))
    return distances.where(solid_angles.sum(1) < 2 * math.pi, -distances), closest


def cast_rays(triangles: Tensor, origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The distances and the hits, which are zero for a miss."""
    sides = (triangles[:, 1:] - triangles[:, :1]).expand(len(origins), -1, -1, -1)
    systems = torch.cat([sides, -directions[:, None, None].expand(-1, len(triangles), 1, 3)], 2).mT
    b, c, depths = torch.linalg.solve_ex(systems, (origins[:, None] - triangles[:, 0])[..., None])[0][..., 0].unbind(2)
    depths = depths.where((b >= 0) & (c >= 0) & (b + c <= 1) & (depths >= 0), math.inf).amin(1)
    return depths.nan_to_num(posinf=0), (origins + depths[:, None] * directions).nan_to_num(0, 0, 0)


def as_points(triangles: Tensor, distances: Tensor, faces: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """`Hits` as the twins give them. The face itself is not compared, since several can hold one point."""
    return distances.nan_to_num(posinf=0), (triangles[faces.cpu().long()] * weights.cpu()[..., None]).sum(1)


def _query(twin: Callable[..., tuple[Tensor, Tensor]], settings: dict[str, object], device: torch.device) -> Sample:
    vertices, faces = torus(8, 5)
    points, triangles = (torch.rand(40, 3) - 0.5) * torch.tensor([0.9, 0.9, 0.3]), vertices[faces].double()
    queries = {"origins": points, "directions": torch.randn(40, 3)} if twin is cast_rays else {"points": points}
    tree = surface.build_bvh(vertices.to(device), faces.to(device)).to("cpu")._asdict()
    return Sample(
        tree | queries | settings, functools.partial(twin, triangles), functools.partial(as_points, triangles)
    )


case(ClosestPoint)(functools.partial(_query, closest_point, {"reach": math.inf}))
case(SignedDistance, "by normals")(functools.partial(_query, signed_distance, {"by_rays": False}))
case(SignedDistance, "by rays")(functools.partial(_query, signed_distance, {"by_rays": True}))
case(CastRays)(functools.partial(_query, cast_rays, {}))


def _walk(boxes: Tensor, links: Tensor, corners: Tensor, face_ids: Tensor) -> tuple[Tensor, Tensor]:
    """The triangles in the leaves, by face, and the number of boxes or links that are not just what they hold."""
    boxes, corners, rows, faults = boxes.cpu().view(-1, 2, 2, 3), corners.cpu(), links.tolist(), []

    def places_under(node: int, parent: int) -> list[int]:
        left, right, above, split = rows[node]
        sides = [
            places_under(left, node) if left > 0 else list(range(split + left, split)),
            places_under(right, node) if right > 0 else list(range(split, split - right)),
        ]
        tight = [torch.stack(corners[places].flatten(0, 1).aminmax(dim=0)) for places in sides]
        faults.append(above != parent or not torch.equal(boxes[node], torch.stack(tight)))
        return sides[0] + sides[1]

    places = places_under(0, -1)
    return corners[places][face_ids.cpu()[places].argsort()], torch.tensor([1 + sum(faults)])


@case(BuildBvh, tolerance=0.0)
def _build_case() -> Sample:
    return Sample(torus()._asdict(), lambda vertices, faces: (vertices[faces], torch.ones(1)), _walk)


def _query_order(device: torch.device) -> float:
    """The number of times that points which are scattered over two places change between them, less the one needed."""
    places = torch.tensor([[-0.3, 0.0, 0.0], [0.3, 0.0, 0.0]], device=device)
    sides = torch.randint(2, (70,)).to(device)
    order = query_order(surface.build_bvh(*(each.to(device) for each in torus(4, 3))).boxes, places[sides])
    return abs(float(sides[order].diff().abs().sum() - 1))


CHECKS["order of queries"] = Check(_query_order, 0.0)


def closest_to_faces(vertices: Tensor, faces: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    distances, nearest = torch.stack([closest_point(corners[None], points)[0] for corners in vertices[faces]]).min(1)
    return distances, nearest


@case(ClosestToFaces)
def _faces_case() -> Sample:
    vertices, faces = torus(5, 4)
    return Sample(
        {"vertices": vertices, "faces": faces, "points": torch.rand(90, 3) - 0.5},
        closest_to_faces,
        lambda *out: out[:2],
    )
