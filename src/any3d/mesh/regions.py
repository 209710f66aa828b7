"""Planning rasterize_regions.hip, which draws a small scene in one launch where the visibility buffer takes four."""

from collections.abc import Callable
from pathlib import Path

import torch

from any3d.runtime import Program
from any3d.runtime.devices import backends

_KERNELS = Program(Path(__file__).with_name("rasterize_regions.hip"))
# The kernel's SIDE, NARROW_SIDE, MOST_ITEMS and MOST_VERTICES.
_REGION_SIDE, _MOST_EXTENT, MOST_TRIANGLES, _MOST_VERTICES = 32, 2000, 8192, 16384
# A visit is one region's look at one triangle. So many take about as long as the three launches that they save.
_VISITS_PER_THREAD, _VISITS_ON_ANY_DEVICE = 8, 2**12
_FEW_TRIANGLES, _PIXELS_PER_TRIANGLE = 512, 32


def plan_regions(device: torch.device, batch: int, items_per_image: int, **scene: int) -> Callable[..., None] | None:
    """The launch, or None if the scene is too large for it, or is likely to take longer so."""
    height, width, vertices = scene["height"], scene["width"], scene["vertices"]
    if max(height, width) > _MOST_EXTENT or items_per_image > MOST_TRIANGLES or vertices > _MOST_VERTICES:
        return None
    if items_per_image > max(height * width // _PIXELS_PER_TRIANGLE, _FEW_TRIANGLES):
        return None  # a few blocks would have all the work
    regions = batch * -(-height // _REGION_SIDE) * -(-width // _REGION_SIDE)
    visits = regions * max(items_per_image, vertices, _REGION_SIDE**2)  # a vertex or a pixel costs about as much
    if visits > max(_VISITS_PER_THREAD * backends[device].resident_threads, _VISITS_ON_ANY_DEVICE):
        return None
    kernel = _KERNELS.kernel("rasterize_regions", device)
    return kernel.bind(regions * kernel.block, **scene, items_per_image=items_per_image, images=batch)
