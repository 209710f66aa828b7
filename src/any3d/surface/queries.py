"""Asking a `Bvh` for closest points, signed distances and the hits of rays."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from any3d.op import Op, floats, indices, op, output
from any3d.op.arguments import choose
from any3d.runtime import Program
from any3d.surface.build_bvh import TREE, Bvh, parts_of, query_order
from any3d.surface.inputs import check_number

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_WORTH_SORTING = 2**15
_INPUTS = {**TREE, "face_ids": indices("triangles")}
_HITS = {"distances": output("*n"), "faces": output("*n", torch.int32), "weights": output("*n 3")}


class Hits(NamedTuple):
    """A point of the surface for each query. A query that finds none, or is not finite, has infinity, -1 and zeros.

    Nothing here has a gradient. For the point with one, take
    `(vertices[faces[hits.faces]] * hits.weights[..., None]).sum(-2)`.
    """

    distances: Tensor
    """[...]."""
    faces: Tensor
    """int32 [...], as `build_bvh` was given them."""
    weights: Tensor
    """[..., 3]: the shares of that face's corners."""


def closest_point(bvh: Bvh, points: Tensor, reach: float = math.inf) -> Hits:
    """The nearest point of the surface to each of `points` [..., 3], if it is nearer than `reach`."""
    return Hits(*ClosestPoint.call(*parts_of("closest_point", bvh), points, float(reach)))


def snap(bvh: Bvh, points: Tensor) -> Tensor:
    """The places [..., 3] that `closest_point` finds. A point that finds none stays where it is."""
    corners = parts_of("snap", bvh).corners
    hits = closest_point(bvh._replace(face_ids=torch.arange(len(corners), device=corners.device).int()), points)
    if not len(corners):
        return points.detach().float()
    return (corners[hits.faces] * hits.weights[..., None]).sum(-2).where(hits.faces[..., None] >= 0, points.detach())


def signed_distance(bvh: Bvh, points: Tensor, sign: str = "normals") -> Hits:
    """`closest_point`, with a negative distance inside.

    Args:
        sign: "normals" takes the side of the surface at the closest point, and needs faces that are wound
            counter-clockwise seen from outside. With "rays", a point is inside if 64 rays in all directions each meet
            the surface. That ignores the winding, and is slower.
    """
    by_rays = choose("signed_distance", "sign", sign, {"normals": False, "rays": True})
    return Hits(*SignedDistance.call(*parts_of("signed_distance", bvh), points, by_rays))


def cast_rays(bvh: Bvh, origins: Tensor, directions: Tensor) -> Hits:
    """The first point of the surface, from either side, at `origins + distances * directions`. Both are [..., 3].

    Distances are at least 0, and count lengths of the direction. No ray slips between faces that share an edge.
    """
    return Hits(*CastRays.call(*parts_of("cast_rays", bvh), origins, directions))


class _Query(Op):
    def plan(self) -> None:
        count, kernel = self.n.numel(), _KERNELS.kernel(self.name, self.device)
        self.search = kernel.bind(count, nodes=self.nodes, triangles=self.triangles, count=count)
        self.sorts = count >= _WORTH_SORTING and self.nodes > 0


@op("closest_point", **_INPUTS, points=floats("*n 3"), reach=float, returns=_HITS)
class ClosestPoint(_Query):
    def forward(
        self,
        boxes: Tensor,
        links: Tensor,
        corners: Tensor,
        face_ids: Tensor,
        points: Tensor,
        reach: float,
        distances: Tensor,
        faces: Tensor,
        weights: Tensor,
    ) -> None:
        check_number(self.name, "reach", reach)
        order = query_order(boxes, points) if self.sorts else None
        self.search(boxes, links, corners, face_ids, points, order, distances, faces, weights, reach)


@op("signed_distance", **_INPUTS, points=floats("*n 3"), by_rays=bool, returns=_HITS)
class SignedDistance(_Query):
    def forward(
        self,
        boxes: Tensor,
        links: Tensor,
        corners: Tensor,
        face_ids: Tensor,
        points: Tensor,
        by_rays: bool,
        distances: Tensor,
        faces: Tensor,
        weights: Tensor,
    ) -> None:
        order = query_order(boxes, points) if self.sorts else None
        self.search(boxes, links, corners, face_ids, points, order, distances, faces, weights, by_rays)


@op("cast_rays", **_INPUTS, origins=floats("*n 3"), directions=floats("*n 3"), returns=_HITS)
class CastRays(_Query):
    def forward(
        self,
        boxes: Tensor,
        links: Tensor,
        corners: Tensor,
        face_ids: Tensor,
        origins: Tensor,
        directions: Tensor,
        distances: Tensor,
        faces: Tensor,
        weights: Tensor,
    ) -> None:
        self.search(boxes, links, corners, face_ids, origins, directions, distances, faces, weights)
