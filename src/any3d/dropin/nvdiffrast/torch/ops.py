"""nvdiffrast 0.4.0's signatures, translated to `any3d.mesh`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from any3d import mesh
from any3d.mesh.rasterize import RasterizeAsNvdiffrast, rasterize_with
from any3d.op.arguments import integer

interpolate = mesh.interpolate
texture = mesh.texture
texture_construct_mip = mesh.build_mip
antialias_construct_topology_hash = mesh.build_topology

_log_level = 1


class RasterizeCudaContext:
    """Holds nothing. Every op runs on the device of its tensors, whichever device is named here."""

    def __init__(self, device: torch.device | str | int | None = None) -> None:
        if device is not None and not isinstance(device, int):
            torch.device(device)  # raises for a name that is no device


class RasterizeGLContext(RasterizeCudaContext):
    """The same rasterizer, as in nvdiffrast 0.4.0. There is no OpenGL context to set or release."""

    def __init__(
        self, output_db: bool = True, mode: str = "automatic", device: torch.device | str | int | None = None
    ) -> None:
        super().__init__(device)

    def set_context(self) -> None:
        """Does nothing."""

    def release_context(self) -> None:
        """Does nothing."""


def rasterize(
    glctx: RasterizeCudaContext,
    pos: Tensor,
    tri: Tensor,
    resolution: Sequence[int],
    ranges: Tensor | None = None,
    grad_db: bool = True,
) -> tuple[Tensor, Tensor]:
    """See `any3d.mesh.rasterize`."""
    _check_context("rasterize", glctx)
    return rasterize_with(RasterizeAsNvdiffrast, pos, tri, resolution, ranges, grad_db)


class DepthPeeler(mesh.DepthPeeler):
    """See `any3d.mesh.DepthPeeler`."""

    def __init__(
        self,
        glctx: RasterizeCudaContext,
        pos: Tensor,
        tri: Tensor,
        resolution: Sequence[int],
        ranges: Tensor | None = None,
        grad_db: bool = True,
    ) -> None:
        _check_context("DepthPeeler", glctx)
        super().__init__(pos, tri, resolution, ranges, grad_db)
        self._kind = RasterizeAsNvdiffrast


def antialias(
    color: Tensor,
    rast: Tensor,
    pos: Tensor,
    tri: Tensor,
    topology_hash: mesh.Topology | None = None,
    pos_gradient_boost: float = 1.0,
) -> Tensor:
    """See `any3d.mesh.antialias`."""
    return mesh.antialias(color, rast, pos, tri, topology_hash, pos_gradient_boost)


def get_log_level() -> int:
    return _log_level


def set_log_level(level: int) -> None:
    """Kept for `get_log_level`. The ops log nothing at any level."""
    global _log_level
    _log_level = integer("set_log_level", "level", level)


def _check_context(op: str, glctx: Any) -> None:
    if not isinstance(glctx, RasterizeCudaContext):
        raise TypeError(f"{op}: glctx must be a RasterizeCudaContext or RasterizeGLContext, got {type(glctx).__name__}")
