"""Drawing a file of Gaussians for a preview."""

from pathlib import Path

import torch
from torch import Tensor

from any3d import splat
from any3d.cli.render.camera import Camera
from any3d.errors import CommandError
from any3d.splat.ply import is_splat_ply

_HEADER_BYTES = 1 << 16
_STRAYS = 0.01  # the share of Gaussians that may fall outside the picture, since trained scenes have distant floaters
_ROOM_FOR_STRAYS = 1.08


def holds_gaussians(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix.lower() == ".ply" and is_splat_ply(file.read(_HEADER_BYTES))
    except OSError:
        return False  # the mesh reader says why


class SplatView:
    def __init__(self, path: Path, device: torch.device) -> None:
        try:
            gaussians = splat.read_ply(path, device)
        except ValueError as error:
            raise CommandError(error) from None
        means, scales = gaussians.means, gaussians.scales
        shown = torch.cat([means, scales], 1).isfinite().all(1) & (gaussians.opacities >= 1 / 255)
        if not shown.any():
            raise CommandError(f"{path} has no visible Gaussians to draw")
        centre = (_quantile(means[shown], _STRAYS) + _quantile(means[shown], 1 - _STRAYS)) / 2
        reach = (means[shown] - centre).norm(dim=1) + 2 * scales[shown].amax(1)
        radius = _quantile(reach, 1 - _STRAYS) * _ROOM_FOR_STRAYS
        self._gaussians = gaussians._replace(means=(means - centre) / radius, scales=scales / radius)

    def draw(self, camera: Camera, background: Tensor) -> Tensor:
        """[height, width, 3], top row first."""
        view = torch.tensor([1.0, -1, -1, 1])[:, None] * camera.view()  # splat cameras look along +z, with +y down
        intrinsics = [[camera.focal, 0, camera.width / 2], [0, camera.focal, camera.height / 2], [0, 0, 1]]
        cameras = view.to(background.device), background.new_tensor([intrinsics]), camera.width, camera.height
        return splat.render(*self._gaussians, *cameras, sh_degree=self._gaussians.sh_degree, backgrounds=background)[0][
            0
        ]


def _quantile(values: Tensor, share: float) -> Tensor:
    """Along the first dimension. torch.quantile refuses as many rows as a large scene has."""
    return values.sort(0).values[round(share * (len(values) - 1))]
