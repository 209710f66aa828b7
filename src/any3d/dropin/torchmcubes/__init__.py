"""torchmcubes, over `any3d.surface`. Its x, y and z are the last, middle and first axis of a volume."""

import torch
from torch import Tensor

from any3d.op.arguments import FLOATS, check_tensor, shape_error
from any3d.surface.isosurface import MarchingCubes

__all__ = ["grid_interp", "marching_cubes"]


def marching_cubes(vol: Tensor, thresh: float) -> tuple[Tensor, Tensor]:
    with torch.no_grad():
        vertices, faces = MarchingCubes.call(vol, None, float(thresh), False, True)
    return vertices.flip(1), faces.flip(1)  # the first is a mirror image, whose winding the second turns back


@torch.no_grad()
def grid_interp(vol: Tensor, points: Tensor) -> Tensor:
    """[points, channels], from `vol` [channels, z, y, x]. Outside the grid its border holds."""
    check_tensor("grid_interp", "vol", vol, None, FLOATS)
    check_tensor("grid_interp", "points", points, vol.device, FLOATS)
    if vol.ndim != 4 or not all(vol.shape[1:]):
        raise shape_error("grid_interp", "vol", "[channels, depth, height, width], with at least one point", vol)
    if points.ndim != 2 or points.shape[1] != 3:
        raise shape_error("grid_interp", "points", "[points, 3]", points)
    spans = (points.new_tensor(vol.shape[:0:-1], dtype=torch.float32) - 1).clamp(min=1)
    places = (2 * points.float() / spans - 1).view(1, 1, 1, -1, 3)
    found = torch.nn.functional.grid_sample(vol[None].float(), places, padding_mode="border", align_corners=True)
    return found[0, :, 0, 0].T.contiguous()
