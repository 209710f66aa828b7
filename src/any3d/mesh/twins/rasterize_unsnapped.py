"""`rasterize_unsnapped`, by testing every sample against every triangle."""

import torch
from torch import Tensor

from any3d.mesh.rasterize_unsnapped import RasterizeUnsnapped
from any3d.op.cases import Sample, case


def rasterize_unsnapped(
    pos: Tensor,
    tri: Tensor,
    height: int,
    width: int,
    scale_x: float,
    scale_y: float,
    shift_x: float,
    shift_y: float,
    near: float = -1.0,
    depth_step: float = 0.0,
    min_depths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    samples = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).view(height, width, 1, 2)
    places = pos[..., :2] / pos[..., 3:] * pos.new_tensor([scale_x, scale_y]) + pos.new_tensor([shift_x, shift_y])
    ids, weights = torch.zeros(len(pos), height, width, dtype=torch.int32), pos.new_zeros(len(pos), height, width, 3)
    nearest = pos.new_full(ids.shape, torch.inf)
    for index, corners in enumerate(tri.long()):
        x, y = (places[:, None, None, corners] - samples).unbind(-1)
        areas = x.roll(-1, -1) * y.roll(1, -1) - y.roll(-1, -1) * x.roll(1, -1)
        flat, (z, w) = areas / areas.sum(-1, keepdim=True), pos[:, None, None, corners, 2:].unbind(-1)
        depths = (flat * z / w).sum(-1)
        is_drawn = (flat.amin(-1) >= 0) & (depths >= (near if min_depths is None else min_depths.clamp(min=near)))
        depths = ((depths - near) / depth_step).floor() if depth_step else depths
        wins = is_drawn & (depths < nearest)
        ids[wins], nearest[wins], weights[wins] = index + 1, depths[wins], (flat / w / (flat / w).sum(-1, True))[wins]
    return ids, weights


@case(RasterizeUnsnapped)
def _case() -> Sample:
    """Small and large triangles that cross each other, the image's border and the near plane."""
    random = torch.Generator().manual_seed(0)  # a sample within rounding of an edge could go either way
    sizes = torch.tensor([0.1] * 14 + [0.9] * 6)[:, None, None]
    corners = 0.6 * torch.randn(2, 20, 1, 3, generator=random) + sizes * torch.randn(2, 20, 3, 3, generator=random)
    pos = torch.nn.functional.pad(corners, (0, 1), value=1) * (0.5 + torch.rand(2, 20, 3, 1, generator=random))
    arguments = {"pos": pos.flatten(1, 2), "tri": torch.arange(60).view(20, 3).int(), "height": 21, "width": 27}
    viewport = {"scale_x": 13.0, "scale_y": -10.0, "shift_x": 13.0, "shift_y": 10.5}
    depths = {"depth_step": 0.25, "min_depths": torch.randn(2, 21, 27, generator=random) - 1}
    return Sample(arguments | viewport | depths, rasterize_unsnapped)
