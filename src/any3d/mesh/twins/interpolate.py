from collections.abc import Sequence

import torch
from torch import Tensor

from any3d.mesh.interpolate import Interpolate
from any3d.mesh.twins.rasterize import rasterized_scene
from any3d.op.cases import Sample, case


def interpolate(
    attr: Tensor,
    rast: Tensor,
    tri: Tensor,
    rast_db: Tensor | None = None,
    diff_attrs: Sequence[int] | str | None = None,
) -> tuple[Tensor, Tensor]:
    ids = rast[..., 3].long()
    images = torch.arange(len(rast), device=rast.device)[:, None, None, None]
    corners = attr.expand(len(rast), -1, -1)[images, tri.long()[ids - 1]] * (ids > 0)[..., None, None]
    last, slopes = corners[..., 2, :], corners[..., :2, :] - corners[..., 2:, :]
    out = last + (rast[..., :2, None] * slopes).sum(-2)
    if rast_db is None or diff_attrs is None:
        return out, out[..., :0]
    chosen = slopes if isinstance(diff_attrs, str) else slopes[..., list(diff_attrs)]
    return out, (chosen.mT @ rast_db.unflatten(-1, (2, 2))).flatten(-2)


@case(Interpolate)
def _case() -> Sample:
    pos, tri, rast, rast_db = rasterized_scene()
    arguments = {"attr": pos[..., :2].clone(), "rast": rast, "tri": tri, "rast_db": rast_db, "diff_attrs": (0, 1)}
    return Sample(arguments, interpolate)
