"""The differentiable stages of `gsplat.cuda._wrapper`, with gsplat 1.5.3's signatures."""

import torch
from torch import Tensor

from any3d.dropin.gsplat_parts.intersections import to_tile_lists
from any3d.dropin.gsplat_parts.packing import Packing, with_sparse_gradients
from any3d.dropin.gsplat_parts.surfels import (
    fully_fused_projection_2dgs,
    rasterize_to_indices_in_range_2dgs,
    rasterize_to_pixels_2dgs,
)
from any3d.dropin.gsplat_parts.unscented import fully_fused_projection_with_ut, rasterize_to_pixels_eval3d
from any3d.op.arguments import FLOATS, check_shaped, check_tensor, choose, shape_error
from any3d.splat.blend import Canvas, blend_lists
from any3d.splat.contributions import contributions
from any3d.splat.covariance import covariance
from any3d.splat.harmonics import harmonics
from any3d.splat.lens import MODELS, lens, read_size
from any3d.splat.project import project_as

__all__ = [
    "fully_fused_projection",
    "fully_fused_projection_2dgs",
    "fully_fused_projection_with_ut",
    "proj",
    "quat_scale_to_covar_preci",
    "rasterize_to_indices_in_range",
    "rasterize_to_indices_in_range_2dgs",
    "rasterize_to_pixels",
    "rasterize_to_pixels_2dgs",
    "rasterize_to_pixels_eval3d",
    "spherical_harmonics",
]

proj = lens


def spherical_harmonics(degrees_to_use: int, dirs: Tensor, coeffs: Tensor, masks: Tensor | None = None) -> Tensor:
    return harmonics(degrees_to_use, dirs, coeffs, masks)


def quat_scale_to_covar_preci(
    quats: Tensor, scales: Tensor, compute_covar: bool = True, compute_preci: bool = True, triu: bool = False
) -> tuple[Tensor | None, Tensor | None]:
    def matrix(axes: Tensor) -> Tensor:
        upper = covariance(quats, axes)
        if triu:
            return upper
        xx, xy, xz, yy, yz, zz = upper.unbind(-1)
        return torch.stack([xx, xy, xz, xy, yy, yz, xz, yz, zz], -1).unflatten(-1, (3, 3))

    return matrix(scales) if compute_covar else None, matrix(1 / scales) if compute_preci else None


def fully_fused_projection(
    means: Tensor,
    covars: Tensor | None,
    quats: Tensor | None,
    scales: Tensor | None,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    eps2d: float = 0.3,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    packed: bool = False,
    sparse_grad: bool = False,
    calc_compensations: bool = False,
    camera_model: str = "pinhole",
    opacities: Tensor | None = None,
) -> tuple[Tensor | None, ...]:
    op, packings = "fully_fused_projection", list[Packing]()
    if sparse_grad:
        means, quats, scales, covars = with_sparse_gradients(op, packed, (means, quats, scales, covars), packings)
    width, height = read_size(op, width, height)
    radii, means2d, depths, shapes, _ = project_as(
        op,
        (means, quats, scales, covars, None if opacities is None else opacities.detach()),
        None,
        None,
        viewmats,
        Ks,
        width=width,
        height=height,
        model=choose(op, "camera_model", camera_model, MODELS),
        compensation="AREA" if calc_compensations else "NONE",
        blur=float(eps2d),
        near=float(near_plane),
        far=float(far_plane),
        radius_clip=float(radius_clip),
        keeps_opacity_apart=True,
    )
    ids: list[Tensor] = []
    if packed:
        packings.append(packing := Packing(radii))
        ids = [packing.batch_ids(), packing.camera_ids(), packing.gaussian_ids()]
        radii, means2d, depths, shapes = map(packing.pack, (radii, means2d, depths, shapes))
    compensations = shapes[..., 3].contiguous() if calc_compensations else None
    return *ids, radii, means2d, depths, shapes[..., :3].contiguous(), compensations


def rasterize_to_pixels(
    means2d: Tensor,
    conics: Tensor,
    colors: Tensor,
    opacities: Tensor,
    image_width: int,
    image_height: int,
    tile_size: int,
    isect_offsets: Tensor,
    flatten_ids: Tensor,
    backgrounds: Tensor | None = None,
    masks: Tensor | None = None,
    packed: bool = False,
    absgrad: bool = False,
) -> tuple[Tensor, Tensor]:
    """The lists index the splats in flat order, so the packed and the dense form need no telling apart."""
    op = "rasterize_to_pixels"
    places, shapes = _read_splats(op, means2d, conics, opacities)
    check_tensor(op, "colors", colors, places.device, FLOATS)
    if colors.shape[:-1] != places.shape[:-1] or colors.shape[-1] == 0:
        raise shape_error(op, "colors", f"{list(places.shape[:-1])} and then channels", colors)
    size = read_size(op, image_width, image_height)
    lists = to_tile_lists(op, isect_offsets, flatten_ids, masks, tile_size, *size, places.device)
    report = (lambda value: setattr(means2d, "absgrad", value)) if absgrad else None
    return blend_lists(
        places, shapes, colors, None, backgrounds, Canvas(isect_offsets.shape[:-2], *size, lists, report)
    )


@torch.no_grad()
def rasterize_to_indices_in_range(
    range_start: int,
    range_end: int,
    transmittances: Tensor,
    means2d: Tensor,
    conics: Tensor,
    opacities: Tensor,
    image_width: int,
    image_height: int,
    tile_size: int,
    isect_offsets: Tensor,
    flatten_ids: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The range counts batches of tile_size^2 splats. Returns the ids of Gaussians, pixels and images."""
    op = "rasterize_to_indices_in_range"
    means2d, shapes = _read_splats(op, means2d, conics, opacities)
    device, (width, height) = means2d.device, read_size(op, image_width, image_height)
    lists = to_tile_lists(op, isect_offsets, flatten_ids, None, tile_size, width, height, device)
    transmittances = check_shaped(
        op, "transmittances", transmittances, device, (*isect_offsets.shape[:-2], height, width)
    )
    first, end = (int(min(batch * tile_size**2, len(lists.keys))) for batch in (range_start, range_end))
    splats, pixels = contributions(means2d, shapes, transmittances, lists, first, end)
    return splats % max(means2d.shape[-2], 1), pixels % (width * height), pixels // (width * height)


def _read_splats(op: str, means2d: Tensor, conics: Tensor, opacities: Tensor) -> tuple[Tensor, Tensor]:
    check_tensor(op, "means2d", means2d, None, FLOATS)
    device, leading = means2d.device, means2d.shape[:-1]
    if means2d.ndim < 2 or means2d.shape[-1] != 2:
        raise shape_error(op, "means2d", "[..., N, 2]", means2d)
    parts = (
        check_shaped(op, "conics", conics, device, (*leading, 3)),
        check_shaped(op, "opacities", opacities, device, leading)[..., None],
    )
    return means2d, torch.cat(parts, -1)
