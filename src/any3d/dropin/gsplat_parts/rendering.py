"""`gsplat.rasterization`, with gsplat 1.5.3's signature, on the fused path of `any3d.splat`."""

from typing import Any

import torch
from gsplat.cuda._wrapper import RollingShutterType
from torch import Tensor

from any3d import splat
from any3d.dropin.gsplat_parts.meta import Meta
from any3d.dropin.gsplat_parts.packing import Packing, with_sparse_gradients
from any3d.dropin.gsplat_parts.surfels import rasterization_2dgs
from any3d.dropin.gsplat_parts.unscented import read_cameras
from any3d.op.arguments import choose, shape_error
from any3d.splat.blend import blend_with
from any3d.splat.distributed import Shards
from any3d.splat.lens import MODELS, read_size
from any3d.splat.packed import project_visible
from any3d.splat.project import project_as
from any3d.splat.traced import with_depth

__all__ = ["rasterization", "rasterization_2dgs"]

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
    depth, size = choose(_OP, "render_mode", render_mode, _DEPTHS), read_size(_OP, width, height)
    compensation = choose(_OP, "rasterize_mode", rasterize_mode, _COMPENSATIONS)
    lens = radial_coeffs, tangential_coeffs, thin_prism_coeffs, ftheta_coeffs
    is_plain = radial_coeffs is tangential_coeffs is thin_prism_coeffs is ftheta_coeffs is viewmats_rs is None
    if not with_ut and not (is_plain and rolling_shutter is RollingShutterType.GLOBAL):
        raise ValueError(f"{_OP}: distortion and a rolling shutter need with_ut=True, got False")
    if (with_ut or with_eval3d) and (packed or distributed or quats is None or scales is None):
        raise ValueError(f"{_OP}: with_ut and with_eval3d need quats, scales, packed=False and distributed=False")
    cameras = ids = None
    if with_ut or with_eval3d:
        cameras = read_cameras(viewmats, Ks, *size, camera_model, *lens, rolling_shutter, viewmats_rs)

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
    rules: dict[str, Any] = {"near": float(near_plane), "far": float(far_plane), "radius_clip": float(radius_clip)}
    rules["blur"] = float(eps2d)
    if with_ut and cameras is not None and quats is not None and scales is not None:
        rules |= {"sh_degree": sh_degree, "antialias": compensation == "AREA"}
        own = splat.project_unscented(means, quats, scales, opacities, shown, cameras, **rules)
    else:
        rules |= {"width": size[0], "height": size[1], "compensation": compensation}
        rules["model"] = choose(_OP, "camera_model", camera_model, MODELS)
        gaussians = means, quats, scales, covars, opacities
        own, ids = _projected(gaussians, shown, sh_degree, viewmats, Ks, rules, packed and not distributed)
    packings.append(packing := Packing(own.radii, ids))

    # Trainers read the gradient of meta["means2d"], so that very tensor has to lie on the way to the image.
    known: dict[str, Any] = {}
    watched = own.means2d
    if packed and watched.requires_grad:
        watched = known["means2d"] = packing.pack(own.means2d)
        own = own._replace(means2d=packing.unpack(watched, own.means2d))

    def report_absgrad(value: Tensor) -> None:
        watched.absgrad = packing.pack(value) if packed else value  # type: ignore[attr-defined]

    drawn = shards.regroup(own) if distributed else own
    if with_eval3d and cameras is not None:
        images, alphas = _in_world_space(own, (means, quats, scales), cameras, backgrounds, depth)
    else:
        images, alphas, _ = blend_with(drawn, *size, backgrounds, depth, report_absgrad if absgrad else None)
    parts = {"conics": lambda: own.shapes[..., :3], "opacities": lambda: own.shapes[..., 3]}
    return images, alphas, Meta(_OP, known, own, drawn, packing if packed else None, (*size, tile_size), parts)


def _projected(
    gaussians: tuple[Any, ...],
    colors: Any,
    degree: int | None,
    viewmats: Any,
    Ks: Any,
    rules: dict[str, Any],
    packs: bool,
) -> tuple[splat.Splats, Tensor | None]:
    """The splats, and where they are packed, the Gaussian of each."""
    means = gaussians[0]
    is_sound = packs and all(isinstance(each, Tensor) for each in (means, viewmats, Ks)) and viewmats.ndim > 2
    if not (is_sound and viewmats.shape[-3] > 1 and viewmats.shape[:-2] == Ks.shape[:-2]):
        return project_as(_OP, gaussians, colors, degree, viewmats, Ks, **rules), None
    axis = viewmats.ndim - 3
    per_camera = isinstance(colors, Tensor) and colors.ndim == means.ndim + 1 + (degree is not None)
    per_camera = per_camera and colors.shape[axis] == viewmats.shape[axis]

    def project(some: slice) -> splat.Splats:
        index = (*[slice(None)] * axis, some)
        shown = colors[index] if per_camera else colors
        return project_as(_OP, gaussians, shown, degree, viewmats[index], Ks[index], **rules)

    return project_visible(project, viewmats.shape[axis], means.shape[:-1].numel())


def _in_world_space(
    splats: splat.Splats, gaussians: tuple[Any, ...], cameras: splat.Cameras, backgrounds: Any, depth: str | None
) -> tuple[Tensor, Tensor]:
    colors = splats.colors
    if depth is not None:
        colors, backgrounds = with_depth(_OP, colors, splats.depths, backgrounds)
    means, quats, scales = gaussians
    images, alphas = splat.blend_volumes(
        splats._replace(colors=colors), means, quats, scales, cameras.rays(), backgrounds=backgrounds
    )
    if depth == "expected":
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp_min(1e-10)], -1)
    return images, alphas


def _upper_triangle(covars: Tensor) -> Tensor:
    if covars.shape[-2:] != (3, 3):
        raise shape_error(_OP, "covars", "[..., N, 3, 3]", covars)
    return torch.cat([covars[..., 0, :], covars[..., 1, 1:], covars[..., 2, 2:]], -1)
