"""Normals, and the ops that have many right answers. Those are held to what is known of a cube."""

import math

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.surface.charts import Charts
from any3d.surface.normals import VertexNormals
from any3d.surface.simplify import Simplify
from any3d.surface.twins import topology
from any3d.surface.twins.scene import area_and_volume, cube, torus


def vertex_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """Before they are brought to unit length."""
    a, b, c = vertices[faces].unbind(1)
    crosses = torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0)
    return torch.zeros_like(vertices).index_add(0, faces.flatten(), crosses)


def simplify(vertices: Tensor, faces: Tensor, target: int) -> tuple[Tensor, Tensor]:
    """What `_kept` must give for a closed surface of flat sides, if `target` has room for them."""
    return _kept(vertices, faces, len(faces))


def _kept(vertices: Tensor, faces: Tensor, target: int) -> tuple[Tensor, Tensor]:
    """The area and the volume. Then whether it is small enough and closed, and its Euler number."""
    ends, uses = topology.edges(faces.cpu())
    facts = len(faces) <= target, bool((uses == 2).all()), len(vertices) - len(ends) + len(faces)
    return area_and_volume(vertices, faces), torch.tensor(facts)


def charts(vertices: Tensor, faces: Tensor) -> Tensor:
    """Whether each two faces lie in one plane, which makes them one chart of a convex surface with sharp edges."""
    a, b, c = vertices[faces].unbind(1)
    normals = torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    return normals @ normals.T > 0.999


case(VertexNormals)(lambda: Sample(torus()._asdict(), vertex_normals))


@case(Simplify, tolerance=1e-3)
def _simplify_case() -> Sample:
    """The pull towards even faces draws the corners in a little."""
    arguments = {**cube(3)._asdict(), "target": 70, "evenness": 1e-4}
    return Sample(arguments, simplify, lambda vertices, faces: _kept(vertices, faces, 70))


@case(Charts, tolerance=0.0)
def _charts_case() -> Sample:
    arguments = {**cube(3)._asdict(), "max_angle": math.pi / 6, "rounds": 2, "refinements": 2, "smoothness": 0.1}
    return Sample(arguments, charts, lambda labels: labels[:, None] == labels)
