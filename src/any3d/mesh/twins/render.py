"""`render` as the composition that it is."""

from typing import Any

import torch
from torch import Tensor

from any3d import mesh
from any3d.mesh.mip import build_mip
from any3d.mesh.render import Render
from any3d.mesh.twins.antialias import antialias
from any3d.mesh.twins.interpolate import interpolate
from any3d.mesh.twins.rasterize import rasterize
from any3d.mesh.twins.scene import RESOLUTION, torus_scene
from any3d.mesh.twins.texture import texture
from any3d.op.cases import Sample, case


def render(pos: Tensor, tri: Tensor, ids: Tensor, colors: Tensor, tex: Tensor, uv: Tensor, uv_tri: Tensor) -> Tensor:
    """The picture with its alpha, for the triangle ids of each pixel."""
    rast, rast_db = rasterize(pos, tri, ids)
    shown = texture(tex, *interpolate(uv, rast, uv_tri, rast_db, "all")) * interpolate(colors, rast, tri)[0]
    return antialias(torch.cat([shown, (ids > 0)[..., None].to(pos)], -1), rast.detach(), pos, tri)


@case(Render)
def _case(device: torch.device) -> Sample:
    """The ids come from the op `rasterize`, since the twin's differ near edges."""
    (pos, tri), tex = torus_scene(), torch.rand(1, 16, 32, 3)
    ids = mesh.rasterize(pos.to(device), tri.to(device), RESOLUTION)[0][..., 3].cpu()
    tensors: dict[str, Any] = {
        "pos": pos,
        "tri": tri,
        "colors": torch.rand(pos.shape[1], 3),
        "color_tri": tri,
        "tex": tex,
    }
    tensors |= {"uv": 0.5 * torch.rand(50, 2), "uv_tri": torch.randint(50, tri.shape), "mips": build_mip(tex).texels}
    settings = {"height": RESOLUTION[0], "width": RESOLUTION[1], "alpha": True, "max_level": 5}

    def twin(pos: Tensor, colors: Tensor, tex: Tensor, uv: Tensor, uv_tri: Tensor) -> Tensor:
        return render(pos, tri, ids, colors, tex, uv, uv_tri)

    return Sample(tensors | settings, twin)
