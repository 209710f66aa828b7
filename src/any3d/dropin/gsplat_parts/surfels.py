"""gsplat's 2DGS, with gsplat 1.5.3's signatures."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.dropin.gsplat_parts.intersections import to_tile_lists
from any3d.dropin.gsplat_parts.meta import Meta
from any3d.dropin.gsplat_parts.packing import Packing, with_sparse_gradients
from any3d.op.arguments import FLOATS, check_shaped, check_tensor, choose, shape_error
from any3d.splat.blend import Canvas
from any3d.splat.blend_surfels import SurfelMaps, blend_listed_surfels
from any3d.splat.densify import reporting_to
from any3d.splat.lens import read_size
from any3d.splat.project_surfels import Surfels, surfels_as
from any3d.splat.tiles import list_tiles
from any3d.splat.traced import with_depth

_HAS_DEPTH = {"RGB": False, "D": True, "ED": True, "RGB+D": True, "RGB+ED": True}


def rasterization_2dgs(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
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
    packed: bool = False,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,
    render_mode: str = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    distloss: bool = False,
    depth_mode: str = "expected",
) -> tuple[Any, ...]:
    """See gsplat's documentation. `eps2d` changes no result there either, and `tile_size` only changes `meta`."""
    from gsplat.utils import depth_to_normal

    op = "rasterization_2dgs"
    has_depth, (width, height) = choose(op, "render_mode", render_mode, _HAS_DEPTH), read_size(op, width, height)
    is_median = choose(op, "depth_mode", depth_mode, {"expected": False, "median": True})
    if distloss and not has_depth:
        raise ValueError(f"{op}: distloss needs a render_mode with a depth, got {render_mode}")
    shown = (colors if render_mode.startswith("RGB") else None), sh_degree
    culling = near_plane, far_plane, radius_clip
    (splats, discs), packing = _project(
        op, (means, quats, scales, opacities, viewmats, Ks), *shown, width, height, *culling, packed, sparse_grad
    )

    pack = packing.pack if packed else lambda values: values
    densify, means2d = torch.zeros_like(pack(splats.means2d.detach()), requires_grad=True), pack(splats.means2d)
    places, sink = (packing.unpack(each, splats.means2d) if packed else each for each in (means2d, densify))

    def report_absgrad(value: Tensor) -> None:
        vars(means2d)["absgrad"] = pack(value)

    lists = list_tiles(splats, width, height, False, None)
    canvas = Canvas(splats.depths.shape[:-1], width, height, lists, report_absgrad if absgrad else None)
    features = splats.colors
    if has_depth or features is None:
        features, backgrounds = with_depth(op, features, splats.depths, backgrounds)
    images, planes = blend_listed_surfels(places, reporting_to(sink, discs), features, backgrounds, canvas)
    _, alphas, normals, medians, distortions = _maps(planes, distloss)

    to_world, from_depth = torch.linalg.inv_ex(viewmats.float())[0], None
    if render_mode.endswith("ED"):
        images = torch.cat([images[..., :-1], images[..., -1:] / alphas.clamp_min(1e-10)], -1)
    if render_mode.startswith("RGB+"):
        from_depth = depth_to_normal(medians if is_median else images[..., -1:], to_world, Ks).squeeze(0)
    known = {"means2d": means2d, "gradient_2dgs": densify, "render_distort": distortions}
    parts = {
        "ray_transforms": lambda: _matrices(discs),
        "normals": lambda: discs[..., 9:12],
        "opacities": lambda: discs[..., 12],
    }
    meta = Meta(op, known, splats, splats, packing if packed else None, (width, height, tile_size), parts)
    return images, alphas, normals @ to_world[..., None, :3, :3].mT, from_depth, distortions, medians, meta


def fully_fused_projection_2dgs(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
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
) -> tuple[Tensor, ...]:
    geometry, culling = (means, quats, scales, None, viewmats, Ks), (near_plane, far_plane, radius_clip)
    (splats, discs), packing = _project(
        "fully_fused_projection_2dgs", geometry, None, None, width, height, *culling, packed, sparse_grad
    )
    results = *splats[:3], _matrices(discs).contiguous(), discs[..., 9:12].contiguous()
    if not packed:
        return results
    return packing.batch_ids(), packing.camera_ids(), packing.gaussian_ids(), *map(packing.pack, results)


def rasterize_to_pixels_2dgs(
    means2d: Tensor,
    ray_transforms: Tensor,
    colors: Tensor,
    opacities: Tensor,
    normals: Tensor,
    densify: Tensor,
    image_width: int,
    image_height: int,
    tile_size: int,
    isect_offsets: Tensor,
    flatten_ids: Tensor,
    backgrounds: Tensor | None = None,
    masks: Tensor | None = None,
    packed: bool = False,
    absgrad: bool = False,
    distloss: bool = False,
) -> tuple[Tensor, ...]:
    op = "rasterize_to_pixels_2dgs"
    discs, size = _discs(op, means2d, ray_transforms, normals, opacities), read_size(op, image_width, image_height)
    check_tensor(op, "colors", colors, means2d.device, FLOATS)
    lists = to_tile_lists(op, isect_offsets, flatten_ids, masks, tile_size, *size, means2d.device)
    report = (lambda value: setattr(means2d, "absgrad", value)) if absgrad else None
    canvas = Canvas(isect_offsets.shape[:-2], *size, lists, report)
    images, planes = blend_listed_surfels(means2d, reporting_to(densify, discs), colors, backgrounds, canvas)
    maps = _maps(planes, distloss)
    return images, maps.alphas, maps.normals, maps.distortions, maps.medians


@torch.no_grad()
def rasterize_to_indices_in_range_2dgs(
    range_start: int,
    range_end: int,
    transmittances: Tensor,
    means2d: Tensor,
    ray_transforms: Tensor,
    opacities: Tensor,
    image_width: int,
    image_height: int,
    tile_size: int,
    isect_offsets: Tensor,
    flatten_ids: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The ids of Gaussians, pixels and images. Only gsplat's reference renderer calls it, so it is plain PyTorch."""
    op, (width, height) = "rasterize_to_indices_in_range_2dgs", (image_width, image_height)
    discs = _discs(op, means2d, ray_transforms, F.pad(means2d, (0, 1)), opacities).view(-1, 13)
    ranges, keys, _, columns, rows = to_tile_lists(
        op, isect_offsets, flatten_ids, None, tile_size, width, height, discs.device
    )
    pixels = torch.arange(transmittances.numel(), device=discs.device)
    x, y, images = pixels % width, pixels // width % height, pixels // (width * height)
    starts, ends = ranges[(images * rows + y // tile_size) * columns + x // tile_size].unbind(1)
    at, through, found = torch.stack([x, y], 1) + 0.5, transmittances.flatten().clone(), [pixels.new_empty(2, 0)]
    for step in range(range_start * tile_size**2, min(range_end * tile_size**2, int((ends - starts).max()))):
        live = ((starts + step < ends) & (through > 0)).nonzero()[:, 0]
        splats = keys[starts[live] + step]
        # This difference cancels most of its digits. The kernel avoids that too, and both must cut off the same splats.
        matrices = _matrices(discs[splats]).double()
        hits = torch.linalg.cross(*(matrices[:, :2] - at[live, :, None] * matrices[:, 2:]).float().unbind(1))
        on_screen = 2 * (at[live] - means2d.reshape(-1, 2)[splats]).square().sum(1)
        alphas = (
            discs[splats, 12] * (-0.5 * (hits[:, :2] / hits[:, 2:]).square().sum(1).minimum(on_screen)).exp()
        ).clamp(max=0.999)
        is_met = (hits[:, 2] != 0) & (alphas >= 1 / 255)
        after = through[live] * (1 - alphas.where(is_met, 0))
        through[live] = after.where(after > 1e-4, 0)
        found.append(torch.stack([splats, live])[:, is_met & (after > 1e-4)])
    pairs = torch.cat(found, 1)
    splats, pixels = pairs[:, pairs[1].argsort(stable=True)]
    return splats % max(means2d.shape[-2], 1), pixels % (width * height), pixels // (width * height)


def _project(
    op: str,
    geometry: tuple[Any, ...],
    colors: Tensor | None,
    degree: int | None,
    width: int,
    height: int,
    near: float,
    far: float,
    radius_clip: float,
    packed: bool,
    sparse_grad: bool,
) -> tuple[Surfels, Packing]:
    (means, quats, scales, *rest), packings = geometry, list[Packing]()
    check_tensor(op, "scales", scales, None, FLOATS)
    if scales.shape[-1:] != (3,):
        raise shape_error(op, "scales", "[..., N, 3]", scales)
    if sparse_grad:
        means, quats, scales = with_sparse_gradients(op, packed, (means, quats, scales), packings)
    culling = {"near": float(near), "far": float(far), "radius_clip": float(radius_clip)}
    surfels = surfels_as(
        op, (means, quats, scales[..., :2], None, *rest), colors, degree, None, width, height, **culling
    )
    packings.append(Packing(surfels.splats.radii))
    return surfels, packings[0]


def _matrices(discs: Tensor) -> Tensor:
    return discs[..., :9].unflatten(-1, (3, 3))


def _discs(op: str, means2d: Tensor, matrices: Tensor, normals: Tensor, opacities: Tensor) -> Tensor:
    check_tensor(op, "means2d", means2d, None, FLOATS)
    parts = ("ray_transforms", matrices, (3, 3)), ("normals", normals, (3,)), ("opacities", opacities, ())
    leading = means2d.shape[:-1]
    matrices, normals, opacities = (check_shaped(op, n, v, means2d.device, (*leading, *size)) for n, v, size in parts)
    return torch.cat([matrices.flatten(-2), normals, opacities[..., None]], -1)


def _maps(planes: Tensor, has_distortion: bool) -> SurfelMaps:
    """gsplat gives zeros for a distortion that was not asked for."""
    maps = SurfelMaps.of(planes)
    return maps if has_distortion else maps._replace(distortions=torch.zeros_like(maps.distortions))
