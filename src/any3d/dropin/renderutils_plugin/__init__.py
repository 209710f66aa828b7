"""What nvdiffrec would build: the cube-map filters and the transforms, on any3d's ops.

For its shading and its losses the program has PyTorch code of its own, and the plugin hands those calls to that.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d.dropin.gradients import pull_back
from any3d.dropin.nvdiffrec_render.renderutils import diffuse_cubemap, texel_weights, xfm_points, xfm_vectors
from any3d.light.filter_cubemap import specular_sums

diffuse_cubemap_fwd = diffuse_cubemap


def diffuse_cubemap_bwd(cubemap: Tensor, grad: Tensor) -> Tensor:
    return pull_back(diffuse_cubemap, [cubemap], grad)[0]


def specular_bounds(size: int, least_cosine: float) -> Tensor:
    """The program only keeps this and passes it back. Our filter finds each texel's cone by itself."""
    return torch.empty(0)


def specular_cubemap_fwd(cubemap: Tensor, bounds: Tensor, roughness: float, least_cosine: float) -> Tensor:
    return specular_sums(cubemap, roughness, math.acos(least_cosine), texel_weights(cubemap.shape[1]))


def specular_cubemap_bwd(cubemap: Tensor, bounds: Tensor, grad: Tensor, *lobe: float) -> Tensor:
    return pull_back(lambda cubemap: specular_cubemap_fwd(cubemap, bounds, *lobe), [cubemap], grad)[0]


def xfm_fwd(points: Tensor, matrix: Tensor, are_points: bool, is_half: bool = False) -> Tensor:
    return (xfm_points if are_points else xfm_vectors)(points, matrix)


def xfm_bwd(points: Tensor, matrix: Tensor, grad: Tensor, are_points: bool) -> Tensor:
    return pull_back(lambda points: xfm_fwd(points, matrix, are_points), [points], grad)[0]


def _of_the_caller(name: str) -> Callable[..., Tensor]:
    """The program's function of this name, as the module that calls the plugin has imported it."""
    names = sys._getframe(2).f_globals
    if name not in names:
        raise NotImplementedError(
            f"any3d's renderutils_plugin runs nvdiffrec's own {name}, which {names['__name__']} lacks"
        )
    return names[name]


def _handed_to(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Forward, the last argument asks for half precision. Backward, the gradient comes among the arguments."""

    def forward(*arguments: Any) -> Tensor:
        return _of_the_caller(name)(*arguments[:-1])

    def backward(*arguments: Any) -> tuple[Tensor, ...]:
        *tensors, grad = (each for each in arguments if isinstance(each, Tensor))
        function, settings = _of_the_caller(name), [each for each in arguments if not isinstance(each, Tensor)]
        return pull_back(lambda *leaves: function(*leaves, *settings), tensors, grad)

    return forward, backward


prepare_shading_normal_fwd, prepare_shading_normal_bwd = _handed_to("bsdf_prepare_shading_normal")
fresnel_shlick_fwd, fresnel_shlick_bwd = _handed_to("bsdf_fresnel_shlick")
ndf_ggx_fwd, ndf_ggx_bwd = _handed_to("bsdf_ndf_ggx")
lambda_ggx_fwd, lambda_ggx_bwd = _handed_to("bsdf_lambda_ggx")
masking_smith_fwd, masking_smith_bwd = _handed_to("bsdf_masking_smith_ggx_correlated")
lambert_fwd, lambert_bwd = _handed_to("bsdf_lambert")
frostbite_fwd, frostbite_bwd = _handed_to("bsdf_frostbite")
pbr_specular_fwd, pbr_specular_bwd = _handed_to("bsdf_pbr_specular")
pbr_bsdf_fwd, pbr_bsdf_bwd = _handed_to("bsdf_pbr")


def image_loss_fwd(image: Tensor, target: Tensor, loss: str, tonemapper: str, is_half: bool = False) -> Tensor:
    """The program's code gives a mean, where the caller expects a sum over the pixels."""
    return _of_the_caller("image_loss_fn")(image, target, loss, tonemapper) * image.shape[:3].numel()


def image_loss_bwd(image: Tensor, target: Tensor, grad: Tensor, loss: str, tonemapper: str) -> tuple[Tensor, ...]:
    mean = _of_the_caller("image_loss_fn")
    return pull_back(lambda *both: mean(*both, loss, tonemapper), [image, target], grad * image.shape[:3].numel())
