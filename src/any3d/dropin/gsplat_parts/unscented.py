"""gsplat's unscented projection and its blending in world space, with gsplat 1.5.3's signatures."""

from typing import Any

from gsplat.cuda._wrapper import RollingShutterType, UnscentedTransformParameters
from torch import Tensor

from any3d import splat
from any3d.dropin.gsplat_parts.intersections import to_tile_lists
from any3d.splat.blend import Canvas
from any3d.splat.blend_volumes import blend_listed_volumes
from any3d.splat.project_unscented import SigmaPoints, unscented_geometry

_DEFAULT_POINTS = UnscentedTransformParameters()
_SHUTTERS = "down", "right", "up", "left", None  # by the value of gsplat's RollingShutterType


def read_cameras(
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    camera_model: str,
    radial: Tensor | None,
    tangential: Tensor | None,
    thin_prism: Tensor | None,
    ftheta: Any,
    rolling_shutter: Any,
    viewmats_rs: Tensor | None,
) -> splat.Cameras:
    model: str | splat.FTheta = camera_model
    if camera_model == "ftheta":
        if ftheta is None:
            raise ValueError("gsplat: the camera_model 'ftheta' needs ftheta_coeffs, got None")
        curves = ftheta.pixeldist_to_angle_poly, ftheta.angle_to_pixeldist_poly
        model = splat.FTheta(*curves, ftheta.reference_poly.value == 0, ftheta.max_angle, ftheta.linear_cde)
    shutter = None if rolling_shutter is None else _SHUTTERS[rolling_shutter.value]
    lens: dict[str, Any] = {"model": model, "radial": radial, "tangential": tangential, "thin_prism": thin_prism}
    return splat.Cameras(viewmats, Ks, width, height, **lens, shutter=shutter, end_viewmats=viewmats_rs)


def fully_fused_projection_with_ut(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor | None,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    eps2d: float = 0.3,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    calc_compensations: bool = False,
    camera_model: str = "pinhole",
    ut_params: Any = _DEFAULT_POINTS,
    radial_coeffs: Tensor | None = None,
    tangential_coeffs: Tensor | None = None,
    thin_prism_coeffs: Tensor | None = None,
    ftheta_coeffs: Any = None,
    rolling_shutter: Any = RollingShutterType.GLOBAL,
    viewmats_rs: Tensor | None = None,
) -> tuple[Tensor | None, ...]:
    lens = camera_model, radial_coeffs, tangential_coeffs, thin_prism_coeffs, ftheta_coeffs
    cameras, p = read_cameras(viewmats, Ks, width, height, *lens, rolling_shutter, viewmats_rs), ut_params
    sigma = SigmaPoints(p.alpha, p.beta, p.kappa, p.in_image_margin_factor, p.require_all_sigma_points_valid)
    op, gaussians = "fully_fused_projection_with_ut", (means, quats, scales, opacities)
    splats = unscented_geometry(op, gaussians, cameras, sigma, eps2d, near_plane, far_plane, radius_clip)
    return (
        *splats[:3],
        splats.shapes[..., :3].contiguous(),
        splats.shapes[..., 3].contiguous() if calc_compensations else None,
    )


def rasterize_to_pixels_eval3d(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    colors: Tensor,
    opacities: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    image_width: int,
    image_height: int,
    tile_size: int,
    isect_offsets: Tensor,
    flatten_ids: Tensor,
    backgrounds: Tensor | None = None,
    masks: Tensor | None = None,
    camera_model: str = "pinhole",
    ut_params: Any = _DEFAULT_POINTS,
    radial_coeffs: Tensor | None = None,
    tangential_coeffs: Tensor | None = None,
    thin_prism_coeffs: Tensor | None = None,
    ftheta_coeffs: Any = None,
    rolling_shutter: Any = RollingShutterType.GLOBAL,
    viewmats_rs: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    lens = camera_model, radial_coeffs, tangential_coeffs, thin_prism_coeffs, ftheta_coeffs
    cameras = read_cameras(viewmats, Ks, image_width, image_height, *lens, rolling_shutter, viewmats_rs)
    op, size = "rasterize_to_pixels_eval3d", cameras.size
    canvas = Canvas(
        cameras.shape, *size, to_tile_lists(op, isect_offsets, flatten_ids, masks, tile_size, *size, cameras.device)
    )
    return blend_listed_volumes(means, quats, scales, opacities, colors, cameras.rays(), backgrounds, canvas)
