from typing import Any

import torch
from torch import Tensor

from any3d.op.cases import Sample, case
from any3d.splat.covariance import Covariance
from any3d.splat.lens import Lens
from any3d.splat.project import Project, Splats
from any3d.splat.render_raw import RawGaussians
from any3d.splat.twins.harmonics import harmonics
from any3d.splat.twins.scene import SIZE, random_scene


def covariance(quats: Tensor, scales: Tensor) -> Tensor:
    """Whole matrices, [..., 3, 3]."""
    w, axis = torch.nn.functional.normalize(quats, dim=-1)[..., None, :].split([1, 3], -1)
    arms = torch.diag_embed(scales)
    turned = torch.linalg.cross(axis.expand_as(arms), arms)
    arms = arms + 2 * w * turned + 2 * torch.linalg.cross(axis.expand_as(arms), turned)
    return arms.mT @ arms


def lens(
    means: Tensor, covars: Tensor, Ks: Tensor, width: int, height: int, camera_model: str = "pinhole"
) -> tuple[Tensor, Tensor]:
    focal, centre = Ks[:, None, [0, 1], [0, 1]], Ks[:, None, :2, 2]
    xy, z = means.split([2, 1], -1)
    identity = torch.eye(2).to(means).expand(*means.shape[:-1], 2, 2)
    if camera_model == "ortho":
        place, by_xy, by_z = xy, identity, torch.zeros_like(xy)
    elif camera_model == "pinhole":
        size = means.new_tensor([width, height])
        held = (xy / z).clamp((-0.15 * size - centre) / focal, (1.15 * size - centre) / focal)
        place, by_xy, by_z = xy / z, identity / z[..., None], -held / z
    else:
        length, squared = xy.norm(dim=-1, keepdim=True), means.square().sum(-1, keepdim=True)
        bend, outward = torch.atan2(length, z) / length, xy / length
        radial = outward[..., :, None] * outward[..., None, :]
        place, by_z = xy * bend, -xy / squared
        by_xy = radial * (z / squared)[..., None] + (identity - radial) * bend[..., None]
    jacobian = focal[..., None] * torch.cat([by_xy, by_z[..., None]], -1)
    return place * focal + centre, jacobian @ covars @ jacobian.mT


def project(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    sh_degree: int | None = None,
    camera_model: str = "pinhole",
    antialias: bool = False,
    blur: float = 0.3,
    near: float = 0.01,
    eyes: Tensor | None = None,
) -> Splats:
    rotation = viewmats[:, None, :3, :3]
    points = (rotation @ means[..., None])[..., 0] + viewmats[:, None, :3, 3]
    means2d, sharp = lens(points, rotation @ covariance(quats, scales) @ rotation.mT, Ks, width, height, camera_model)
    blurred = sharp + blur * torch.eye(2).to(means)
    opacities = opacities * (sharp.det() / blurred.det()).sqrt() if antialias else opacities.expand(points.shape[:2])
    shapes = torch.cat([blurred.inverse()[..., [0, 0, 1], [0, 1, 1]], opacities[..., None]], -1)
    if sh_degree is not None:
        eyes = viewmats.inverse()[:, :3, 3] if eyes is None else eyes
        colors = (harmonics(sh_degree, means - eyes[:, None], colors) + 0.5).relu()

    sigmas = (2 * (255 * opacities).log()).relu().sqrt().clamp_max(3.33)
    radii = (sigmas[..., None] * blurred.diagonal(dim1=-2, dim2=-1).sqrt()).ceil()
    on_screen = (means2d + radii > 0) & (means2d - radii < means.new_tensor([width, height])) & (radii > 0)
    seen = on_screen.all(-1, keepdim=True) & (points[..., 2:] >= near)
    colors = colors.expand(*points.shape[:2], -1) if sh_degree is None else colors * seen
    return Splats((radii * seen).int(), means2d * seen, points[..., 2] * seen[..., 0], shapes * seen, colors)


@case(Covariance)
def _covariance_case() -> Sample:
    rows, columns = torch.triu_indices(3, 3)
    arguments = {"quats": torch.randn(70, 4), "scales": torch.rand(70, 3)}
    return Sample(arguments, lambda quats, scales: covariance(quats, scales)[:, rows, columns])


@case(Lens)
def _lens_case() -> Sample:
    means, quats, scales, *_, Ks = random_scene(70, 1)
    tensors = {"means": (means + torch.tensor([0, 0, 5]))[None], "covars": covariance(quats, scales)[None], "Ks": Ks}
    return Sample(tensors | {"width": SIZE[0], "height": SIZE[1], "camera_model": "pinhole"}, lens)


@case(Project, "one harmonic")
def _constant_case() -> Sample:
    return _project_case(degree=0, stored=1)


@case(Project)
def _project_case(degree: int = 3, stored: int | None = None) -> Sample:
    names = "means", "quats", "scales", "opacities", "coefficients", "viewmats", "Ks"
    tensors = dict(zip(names, random_scene(150), strict=True))
    tensors["coefficients"] = tensors["coefficients"][:, :stored]
    tensors["eyes"] = tensors["viewmats"].inverse()[:, :3, 3].contiguous()
    settings = {"width": SIZE[0], "height": SIZE[1], "degree": degree, "near": 0.5}

    def twin(**given: Tensor) -> tuple[Tensor | None, ...]:
        scene: list[Any] = [*(given[name] for name in names), *SIZE]
        return project(*scene, sh_degree=degree, near=0.5, eyes=given["eyes"])[1:]

    return Sample(tensors | settings, twin, lambda radii, *others: others)


@case(Project, "raw")
def _raw_case() -> Sample:
    means, quats, scales, opacities, coefficients, viewmats, Ks = random_scene(150)
    tensors = {"means": means, "quats": quats, "scales": scales.log(), "opacities": opacities.logit()}
    tensors |= {"coefficients": coefficients[:, :1], "further": coefficients[:, 1:16], "viewmats": viewmats, "Ks": Ks}
    settings = {"width": SIZE[0], "height": SIZE[1], "degree": 3, "near": 0.5, "is_raw": True}

    def twin(**given: Tensor) -> tuple[Tensor | None, ...]:
        raw = RawGaussians(*(given[name] for name in list(tensors)[:6]))
        return project(*raw.activated(), given["viewmats"], given["Ks"], *SIZE, sh_degree=3, near=0.5)[1:]

    return Sample(tensors | settings, twin, lambda radii, *others: others, fixed=("viewmats",))
