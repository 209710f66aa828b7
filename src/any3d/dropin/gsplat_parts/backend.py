"""Stands in for `gsplat.cuda._backend`: the functions without gradients that gsplat's Python calls as they are."""

from typing import Any

import torch
from torch import Tensor

from any3d.dropin.gsplat_parts import intersections
from any3d.splat.training import relocate, selective_adam

__all__ = ["_C"]


class _Missing(NotImplementedError, AttributeError):
    """Also an AttributeError, so that `hasattr` answers."""


class _Compiled:
    adam = staticmethod(selective_adam)
    intersect_offset = staticmethod(intersections.tile_offsets)

    @staticmethod
    def intersect_tile(
        means2d: Tensor,
        radii: Tensor,
        depths: Tensor,
        image_ids: Tensor | None,
        gaussian_ids: Tensor | None,
        images: int,
        tile_size: int,
        columns: int,
        rows: int,
        sort: bool,
        segmented: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`segmented` only chooses among gsplat's ways to the same order."""
        return intersections.intersect(means2d, radii, depths, image_ids, tile_size, columns, rows, sort)

    @staticmethod
    @torch.no_grad()
    def relocation(
        opacities: Tensor, scales: Tensor, ratios: Tensor, binoms: Tensor, most: int
    ) -> tuple[Tensor, Tensor]:
        return relocate(opacities, scales, ratios, binoms)

    def __getattr__(self, name: str) -> Any:
        raise _Missing(
            f"any3d serves gsplat's Python functions, and not its compiled {name}. "
            "On NVIDIA, ANY3D_SKIP=gsplat uses gsplat's own kernels."
        )


_C = _Compiled()
