"""`antialias` for vertices in front of the eye."""

import torch
from torch import Tensor

from any3d.mesh.antialias import Antialias
from any3d.mesh.topology import BuildTopology
from any3d.mesh.twins.rasterize import rasterized_scene
from any3d.mesh.twins.scene import RESOLUTION, torus_scene
from any3d.op.cases import Sample, case
from any3d.primitives.edge_table import table_sizes


def antialias(color: Tensor, rast: Tensor, pos: Tensor, tri: Tensor, pos_gradient_boost: float = 1.0) -> Tensor:
    batch, height, width, _ = rast.shape
    pos = (pos.detach() + (pos - pos.detach()) * pos_gradient_boost).expand(batch, -1, -1)
    screen = (pos[..., :2] / pos[..., 3:] + 1) * pos.new_tensor([width, height]) / 2 - 0.5
    across = _horizontal_changes(color, rast, screen, tri.long())
    down = _horizontal_changes(color.transpose(1, 2), rast.transpose(1, 2), screen.flip(-1), tri.long())
    return color + across + down.transpose(1, 2)


def _horizontal_changes(color: Tensor, rast: Tensor, screen: Tensor, tri: Tensor) -> Tensor:
    ids, depth = rast[..., 3].long(), rast[..., 2].masked_fill(rast[..., 3] == 0, torch.inf)
    image, y, left = (ids[..., :-1] != ids[..., 1:]).nonzero(as_tuple=True)
    step = torch.where(depth[image, y, left] < depth[image, y, left + 1], 1, -1)
    near = left + (step < 0)
    far, triangle = near + step, ids[image, y, near] - 1

    # All three edges of the nearer triangle, measured from its pixel with x towards the other pixel.
    origin, mirror = torch.stack([near, y], -1), torch.stack([step, step.abs()], -1)
    start = (screen[image[:, None], tri[triangle]] - origin[:, None]) * mirror[:, None]
    (x0, y0), (x1, y1) = start.unbind(-1), start.roll(-1, 1).unbind(-1)
    exact = ((x0 * y1 - y0 * x1) / (y1 - y0)).detach()
    edge = exact.masked_fill((y0 < 0) == (y1 < 0), -torch.inf).max(1, keepdim=True)
    x0, y0, x1, y1 = (value.gather(1, edge.indices)[:, 0] for value in (x0, y0, x1, y1))
    distance = edge.values[:, 0]
    blends = (distance > -1 / 16) & (distance < 17 / 16) & ((y1 - y0).abs() >= (x1 - x0).abs())
    blends &= _silhouettes(screen.detach(), tri)[image, triangle, edge.indices[:, 0]]

    bounded = (x0 * y1 - y0 * x1) / (y1 - y0 + torch.where(y1 < y0, -1e-3, 1e-3))
    distance = (distance + (bounded - bounded.detach())).clamp(0, 1)
    change = ((0.5 - distance) * blends)[:, None] * (color[image, y, far] - color[image, y, near])
    return torch.zeros_like(color).index_put(
        (image, y, torch.where(distance < 0.5, near, far)), change, accumulate=True
    )


def _silhouettes(screen: Tensor, tri: Tensor) -> Tensor:
    """[batch, triangles, 3]: whether every triangle on the edge from corner i to i + 1 lies on one side of it."""
    ends = torch.stack([tri, tri.roll(-1, 1)], -1).sort(-1).values
    along, wing = (screen[:, index] - screen[:, ends[..., 0]] for index in (ends[..., 1], tri.roll(-2, 1)))
    side = (along[..., 0] * wing[..., 1] - along[..., 1] * wing[..., 0]).flatten(1)
    edges = ends.flatten(0, 1).unique(dim=0, return_inverse=True)[1]
    on_left, on_right = (torch.zeros_like(side).index_add(1, edges, (sign * side).relu()) > 0 for sign in (1, -1))
    return ~(on_left & on_right)[:, edges].unflatten(1, (-1, 3))


@case(Antialias)
def _case() -> Sample:
    pos, tri, rast, _ = rasterized_scene()
    return Sample(
        {"color": torch.rand(2, *RESOLUTION, 3), "pos": pos, "rast": rast, "tri": tri, "boost": 1.0}, antialias
    )


@case(BuildTopology)
def _topology_case() -> Sample:
    """The order within a bucket is free, so this compares which half-edges find each other there."""
    tri = torus_scene()[1][5:]
    ends = torch.stack([tri.roll(-1, 1), tri.roll(-2, 1)], -1).flatten(0, 1).sort().values
    same_edge = (ends[:, None] == ends).all(-1)

    def view(table: Tensor) -> Tensor:
        heads, links = (part.tolist() for part in table.tensor_split([table_sizes(len(tri))[0]]))
        buckets = torch.full((len(ends),), torch.nan)
        for bucket, entry in enumerate(heads):
            while entry and buckets[entry - 1].isnan():
                buckets[entry - 1], entry = bucket, links[entry - 1]
        return same_edge & (buckets[:, None] == buckets)

    return Sample({"tri": tri}, lambda: same_edge, view)
