"""`rasterize` in two halves: which triangle is visible, and the outputs given that."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.mesh.rasterize import Rasterize, RasterizeAsNvdiffrast
from any3d.mesh.regions import MOST_TRIANGLES
from any3d.mesh.twins.scene import RESOLUTION, torus_scene
from any3d.op.cases import Sample, case


def visible_ids(pos: Tensor, tri: Tensor, resolution: tuple[int, int]) -> Tensor:
    """[batch, height, width] triangle ids, from casting each pixel's ray at every triangle.

    Vertices are not rounded, so this may differ from `rasterize` within 1/16 pixel of an edge.
    """
    centres = pixel_centres(*resolution, pos).flatten(0, 1).T
    ids = torch.zeros(len(pos), centres.shape[1], dtype=torch.int64, device=pos.device)
    nearest = torch.ones(ids.shape, dtype=pos.dtype, device=pos.device)
    for index, corners in enumerate(tri.long()):
        vertices = pos[:, corners]
        edges = _edge_functions(vertices) @ centres
        weights = edges / edges.sum(1, keepdim=True)
        z, w = (vertices[..., 2:].mT @ weights).unbind(1)
        wins = (weights.amin(1) >= 0) & (z >= -w) & (w > 0) & (z / w <= nearest)
        ids, nearest = ids.masked_fill(wins, index + 1), torch.where(wins, z / w, nearest)
    return ids.unflatten(1, resolution)


def rasterize(
    pos: Tensor, tri: Tensor, ids: Tensor, grad_db: bool = True, is_exact: bool = True
) -> tuple[Tensor, Tensor]:
    """`rast` and `rast_db` for the triangle ids of each pixel. Unless it `is_exact`, the gradient is nvdiffrast's."""
    batch, height, width = ids.shape
    image, y, x = ids.nonzero(as_tuple=True)
    vertices = pos.expand(batch, -1, -1)[image[:, None], tri.long()[ids[image, y, x].long() - 1]]
    functions = _edge_functions(vertices)
    edges = (functions * pixel_centres(height, width, pos)[y, x, None]).sum(-1)
    total = edges.sum(-1, keepdim=True)
    _, _, z, w = (edges[..., None] * vertices).sum(1).detach().unbind(-1)
    pixel_size = pos.new_tensor([2 / width, 2 / height])

    def outputs(uv: Tensor, total: Tensor) -> Tensor:
        slopes = functions[..., :2] * pixel_size / total[..., None]
        return torch.cat([uv, (slopes[:, :2] - uv[..., None] * slopes.sum(1, keepdim=True)).flatten(1)], 1)

    uv = (edges[:, :2] / total).clamp(0, 1)
    values = outputs(uv / uv.sum(1, keepdim=True).clamp_min(1), total)
    if not is_exact:  # it ignores the clamps, and keeps the divisor away from zero
        bounded = total + 1e-6 * total.sign()
        smooth = outputs(edges[:, :2] / bounded, bounded)
        values = values.detach() + (smooth - smooth.detach())
    rast = torch.cat([values[:, :2], (z / w).clamp(-1, 1)[:, None], ids[image, y, x, None].to(pos.dtype)], 1)
    rast_db = values[:, 2:] if grad_db else values[:, 2:].detach()
    blank = pos.new_zeros(batch, height, width, 4)
    return blank.index_put((image, y, x), rast), blank.index_put((image, y, x), rast_db)


def pixel_centres(height: int, width: int, like: Tensor) -> Tensor:
    """[height, width, 3] points (x, y, 1) in normalised device coordinates."""
    x, y = ((2 * torch.arange(size).to(like) + 1) / size - 1 for size in (width, height))
    return torch.stack(torch.broadcast_tensors(x, y[:, None], like.new_ones(())), -1)


def _edge_functions(vertices: Tensor) -> Tensor:
    """For [..., 3, 4] vertices, the coefficients of the linear function that is zero on the edge facing each."""
    xyw = vertices[..., [0, 1, 3]]
    return torch.linalg.cross(xyw.roll(-1, -2), xyw.roll(-2, -2))


def rasterized_scene() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`pos`, `tri`, `rast` and `rast_db` from the twin, so that a fault in `rasterize` fails only its own case."""
    pos, tri = torus_scene()
    rast, rast_db = rasterize(pos.double(), tri, visible_ids(pos.double(), tri, RESOLUTION))
    return pos, tri, rast.float(), rast_db.float()


@case(RasterizeAsNvdiffrast)
def _recorded_case() -> Sample:
    """Both ops draw alike, so this one checks the way by regions and the other the way by triangles."""
    return _case(is_exact=False, padding=0)


@case(Rasterize)
def _case(is_exact: bool = True, padding: int = MOST_TRIANGLES) -> Sample:
    """From afar the triangles are small. From inside the torus's hole they are large and clipped.

    `padding` triangles with bad indices follow them.
    """
    (far, tri), (near, _) = torus_scene(), torus_scene(0.6)
    pos, shown = torch.stack([far[0], near[1]]), []

    def view(rast: Tensor, rast_db: Tensor, cells: None) -> tuple[Tensor, Tensor]:
        shown.append(rast[..., 3].detach().cpu())
        return rast[..., :3], rast_db

    def twin(pos: Tensor) -> tuple[Tensor, Tensor]:
        wrong = (shown[-1] != visible_ids(pos.detach(), tri, RESOLUTION)).double().mean().item()
        if wrong > 0.02:  # the twin does not round vertices, which moves about 0.5% of these pixels
            raise AssertionError(f"{wrong:.1%} of the pixels show the wrong triangle")
        rast, rast_db = rasterize(pos, tri, shown[-1], is_exact=is_exact)
        return rast[..., :3], rast_db

    settings = {"height": RESOLUTION[0], "width": RESOLUTION[1], "grad_db": True, "peels": False}
    return Sample({"pos": pos, "tri": F.pad(tri, (0, 0, 0, padding), value=-1), **settings}, twin, view)
