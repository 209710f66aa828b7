"""Projecting into many cameras, while holding only the splats that each one sees."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from any3d.splat.project import Splats

MOST_AT_ONCE = 2**22
"""Pairs of a camera and a Gaussian that are projected together, unless one camera alone has more."""


def project_visible(project: Callable[[slice], Splats], cameras: int, per_camera: int) -> tuple[Splats, Tensor | None]:
    """The splats as [..., cameras, the most that a camera sees], and the Gaussian of each. Culled ones fill the rows.

    `project` gives the splats of some cameras, and runs again for the backward pass. Where one call takes all cameras,
    its result stays as it is, and the Gaussians are None.
    """
    step = max(MOST_AT_ONCE // max(per_camera, 1), 1)
    if step >= cameras:
        return project(slice(None)), None

    def visible_to(first: int) -> list[Tensor | None]:
        splats = project(slice(first, first + step))
        is_seen, axis = splats.radii[..., 0] > 0, splats.depths.ndim - 1
        order = is_seen.argsort(descending=True, stable=True)[..., : int(is_seen.sum(-1).max())].clone()
        taken = (
            None if each is None else each.take_along_dim(order[(..., None)[: each.ndim - axis]], axis)
            for each in splats
        )
        return [*taken, order]

    parts = [checkpoint(visible_to, first, use_reentrant=False) for first in range(0, cameras, step)]
    most, axis = max(part[-1].shape[-1] for part in parts), parts[0][-1].ndim - 1

    def joined(values: tuple[Tensor, ...]) -> Tensor:
        rows = [F.pad(each, [0, 0] * (each.ndim - axis - 1) + [0, most - each.shape[axis]]) for each in values]
        return torch.cat(rows, axis - 1)

    columns = list(zip(*parts, strict=True))
    colors = None if columns[4][0] is None else joined(columns[4])
    radii, means2d, depths, shapes = map(joined, columns[:4])
    return Splats(radii, means2d, depths, shapes, colors), joined(columns[5])
