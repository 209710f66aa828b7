"""`gsplat.rasterization`, with gsplat 1.5.3's signature, on the fused path of `any3d.splat`."""

from typing import Any

import torch
from gsplat.cuda._wrapper import RollingShutterType
from torch import Tensor

from any3d.dropin.gsplat_parts.backend import unsupported
from any3d.dropin.gsplat_parts.meta import Meta
from any3d.dropin.gsplat_parts.packing import Packing, with_sparse_gradients
from any3d.op.arguments import choose, integer, shape_error
from any3d.splat.blend import blend_with
from any3d.splat.distributed import Shards
from any3d.splat.lens import MODELS, read_size
from any3d.splat.project import project_as

__all__ = ["rasterization"]

_OP = "rasterization"
_DEPTHS = {"RGB": None, "D": "accumulated", "ED": "expected", "RGB+D": "accumulated", "RGB+ED": "expected"}
_COMPENSATIONS = {"classic": "NONE", "antialiased": "AREA"}


def rasterization(
    means: Tensor,
    quats: Tensor | None,
    scales: Tensor | None,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,
    render_mode: str = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: str = "classic",
    channel_chunk: int = 32,
    distributed: bool = False,
    camera_model: str = "pinhole",
    segmented: bool = False,
    covars: Tensor | None = None,
    with_ut: bool = False,
    with_eval3d: bool = False,
    radial_coeffs: Tensor | None = None,
    tangential_coeffs: Tensor | None = None,
    thin_prism_coeffs: Tensor | None = None,
    ftheta_coeffs: Any = None,
    rolling_shutter: RollingShutterType = RollingShutterType.GLOBAL,
    viewmats_rs: Tensor | None = None,
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """See gsplat's documentation. `channel_chunk` and `segmented` change no result, and `tile_size` only `meta`."""
    distortions = radial_coeffs, tangential_coeffs, thin_prism_coeffs, ftheta_coeffs, viewmats_rs
    if with_ut or with_eval3d:
        unsupported("with_ut" if with_ut else "with_eval3d")
    if rolling_shutter is not RollingShutterType.GLOBAL or any(value is not None for value in distortions):
        unsupported("distortion and rolling shutter")
    depth, size = choose(_OP, "render_mode", render_mode, _DEPTHS), read_size(_OP, width, height)
    model = choose(_OP, "camera_model", camera_model, MODELS)
    compensation = choose(_OP, "rasterize_mode", rasterize_mode, _COMPENSATIONS)
    if integer(_OP, "tile_size", tile_size) < 1:
        raise ValueError(f"{_OP}: tile_size must be at least 1, got {tile_size}")

    packings: list[Packing] = []
    covars = None if covars is None else _upper_triangle(covars)
    if sparse_grad:
        means, quats, scales, covars = with_sparse_gradients(_OP, packed, (means, quats, scales, covars), packings)
    if distributed:
        if absgrad or means.ndim != 2 or colors.ndim != (2 if sh_degree is None else 3):
            raise ValueError(f"{_OP}: distributed=True allows no absgrad, batch dimensions or colours per camera")
        shards = Shards(len(means), len(viewmats), means.device)
        viewmats, Ks = shards.gather_cameras(viewmats), shards.gather_cameras(Ks.detach())
    shown = colors if render_mode.startswith("RGB") else None
    own = project_as(
        _OP,
        (means, quats, scales, covars, opacities),
        shown,
        sh_degree,
        viewmats,
        Ks,
        width=size[0],
        height=size[1],
        model=model,
        compensation=compensation,
        blur=float(eps2d),
        near=float(near_plane),
        far=float(far_plane),
        radius_clip=float(radius_clip),
    )
    packings.append(packing := Packing(own.radii))

    # Trainers read the gradient of meta["means2d"], so that very tensor has to lie on the way to the image.
    known: dict[str, Any] = {}
    watched = own.means2d
    if packed and watched.requires_grad:
        watched = known["means2d"] = packing.pack(own.means2d)
        own = own._replace(means2d=packing.unpack(watched, own.means2d))

    def report_absgrad(value: Tensor) -> None:
        watched.absgrad = packing.pack(value) if packed else value  # type: ignore[attr-defined]

    drawn = shards.regroup(own) if distributed else own
    images, alphas = blend_with(drawn, *size, backgrounds, depth, report_absgrad if absgrad else None)
    *batch, cameras, _ = drawn.depths.shape
    known.update(
        width=width, height=height, tile_size=tile_size, n_batches=torch.Size(batch).numel(), n_cameras=cameras
    )
    known.update(tile_width=-(-size[0] // tile_size), tile_height=-(-size[1] // tile_size))
    return images, alphas, Meta(known, own, drawn, packed, packing)


def _upper_triangle(covars: Tensor) -> Tensor:
    if covars.shape[-2:] != (3, 3):
        raise shape_error(_OP, "covars", "[..., N, 3, 3]", covars)
    return torch.cat([covars[..., 0, :], covars[..., 1, 1:], covars[..., 2, 2:]], -1)
