"""stable-fast-3d's unwrapper. `any3d.surface.unwrap` takes the place of its box projection."""

import torch
from torch import Tensor

from any3d import surface

__all__ = ["Unwrapper"]

# The program does not say what size it will bake. Its padding suits a few large charts, and would leave ours no room.
_ASSUMED_TEXTURE, _PADDING = 1024, 4


class Unwrapper(torch.nn.Module):
    def forward(
        self, vertex_positions: Tensor, vertex_normals: Tensor, triangle_idxs: Tensor, island_padding: float
    ) -> tuple[Tensor, Tensor]:
        """The texture coordinates, and three of their rows for each face."""
        cut = surface.unwrap(vertex_positions.detach().float(), triangle_idxs, _ASSUMED_TEXTURE, padding=_PADDING)
        return cut.uvs, cut.faces.long()
