"""diso 0.1.4, over `any3d.surface`."""

import torch
from torch import Tensor

from any3d import surface
from any3d.op.arguments import ALL_FLOATS, check_tensor
from any3d.surface.isosurface import DualMarchingCubes

__all__ = ["DiffDMC", "DiffMC"]
__version__ = "0.1.4"


class _Extractor(torch.nn.Module):
    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.dtype = dtype

    def _read(self, grid: Tensor, deform: Tensor | None) -> tuple[Tensor, Tensor | None]:
        check_tensor(type(self).__name__, "grid", grid, None, ALL_FLOATS)
        return grid.float(), None if deform is None else deform.float()

    def _nothing(self, grid: Tensor, corners: int) -> tuple[Tensor, Tensor]:
        return grid.new_zeros(0, 3, dtype=self.dtype), grid.new_zeros(0, corners, dtype=torch.int32)

    def _answer(self, vertices: Tensor, faces: Tensor, grid: Tensor, normalize: bool) -> tuple[Tensor, Tensor]:
        vertices = vertices.to(self.dtype)
        return vertices / (vertices.new_tensor(grid.shape) - 1) if normalize else vertices, faces.long()


def _is_one_sided(grid: Tensor, isovalue: float) -> bool:
    """The original gives nothing for a grid that is inside throughout, although its padding would close a box."""
    if not grid.numel():
        return True
    low, high = torch.stack(grid.detach().aminmax()).tolist()
    return low >= isovalue or high <= isovalue


class DiffMC(_Extractor):
    def forward(
        self, grid: Tensor, deform: Tensor | None = None, isovalue: float = 0.0, normalize: bool = True
    ) -> tuple[Tensor, Tensor]:
        grid, deform = self._read(grid, deform)
        if _is_one_sided(grid, isovalue):
            return self._nothing(grid, 3)
        return self._answer(*surface.marching_cubes(grid, isovalue, deform, closed=True), grid, normalize)


class DiffDMC(_Extractor):
    def forward(
        self,
        grid: Tensor,
        deform: Tensor | None = None,
        isovalue: float = 0.0,
        return_quads: bool = False,
        normalize: bool = True,
    ) -> tuple[Tensor, Tensor]:
        grid, deform = self._read(grid, deform)
        if _is_one_sided(grid, isovalue):
            return self._nothing(grid, 4)
        # Hunyuan3D centres its mesh on the box of all vertices, so those that no face uses must be there too.
        vertices, faces = DualMarchingCubes.call(grid, deform, float(isovalue), True, 4 if return_quads else 3, True)
        return self._answer(vertices, faces, grid, normalize)
