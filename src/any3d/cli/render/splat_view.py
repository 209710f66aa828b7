"""Drawing a file of Gaussians for a preview."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from any3d import splat
from any3d.cli.render.camera import Camera
from any3d.errors import CommandError
from any3d.io import read_gaussians

_STRAYS = 0.01  # the share of Gaussians that may fall outside the picture, since trained scenes have distant floaters
_ROOM_FOR_STRAYS = 1.08


class SplatView:
    def __init__(self, path: Path, device: torch.device) -> None:
        gaussians = splat.Gaussians(*(each.to(device) for each in read_gaussians(path)))
        means, scales = gaussians.means, gaussians.scales
        shown = torch.cat([means, scales], 1).isfinite().all(1) & (gaussians.opacities >= 1 / 255)
        if not shown.any():
            raise CommandError(f"{path} has no visible Gaussians to draw")
        centre = (_quantile(means[shown], _STRAYS) + _quantile(means[shown], 1 - _STRAYS)) / 2
        reach = (means[shown] - centre).norm(dim=1) + 2 * scales[shown].amax(1)
        radius = _quantile(reach, 1 - _STRAYS) * _ROOM_FOR_STRAYS
        self._gaussians = gaussians._replace(means=(means - centre) / radius, scales=scales / radius)

    def strips(self, camera: Camera, background: Tensor) -> Iterator[Tensor]:
        """[rows, width, 3] each, from the top down."""
        view = torch.tensor([1.0, -1, -1, 1])[:, None] * camera.view()  # splat cameras look along +z, with +y down
        intrinsics = [[camera.focal, 0, camera.width / 2], [0, camera.focal, camera.height / 2], [0, 0, 1]]
        cameras = view.to(background.device), background.new_tensor([intrinsics]), camera.width, camera.height
        splats = splat.project(*self._gaussians, *cameras, sh_degree=self._gaussians.sh_degree)
        for top, rows in camera.strips():
            raised = splats._replace(means2d=splats.means2d - background.new_tensor([0, top]))
            yield splat.blend(raised, camera.width, rows, backgrounds=background)[0][0]


def _quantile(values: Tensor, share: float) -> Tensor:
    """Along the first dimension. torch.quantile refuses as many rows as a large scene has."""
    return values.sort(0).values[round(share * (len(values) - 1))]
