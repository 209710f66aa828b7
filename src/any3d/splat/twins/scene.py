"""The scene of the splat ops' cases."""

import torch
from torch import Tensor

from any3d.mesh import shapes

SIZE = 75, 52  # no multiple of a tile, and enough tiles for a splat that a whole wave must share


def random_scene(count: int, cameras: int = 2) -> list[Tensor]:
    """means, quats, scales, opacities, coefficients of degree 4, viewmats and Ks. Some Gaussians are out of view."""
    views = torch.tensor([1.0, -1, -1, 1])[:, None] * shapes.look_at_origin(torch.arange(cameras) + 0.4, 0.3, 2.6)
    intrinsics = torch.tensor([[60.0, 0, 39], [0, 55, 25], [0, 0, 1]]).repeat(cameras, 1, 1)
    geometry = torch.randn(count, 3) * 0.8, torch.randn(count, 4), (torch.randn(count, 3) * 0.8 - 2.5).exp()
    return [*geometry, torch.rand(count), torch.randn(count, 25, 3) * 0.3, views, intrinsics]
