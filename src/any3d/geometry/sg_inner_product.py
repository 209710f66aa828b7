"""Light from many spherical Gaussians, without a tensor of all pairs."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.arguments import floats, shape_error, shaped
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty, zeros_like

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "sg_inner_product"
_SHARE = 512


class Lobes(NamedTuple):
    """Spherical Gaussians, each amplitude * exp(sharpness * (direction . v - 1)) over the unit vectors v."""

    amplitude: Tensor
    """[N, 3]"""
    direction: Tensor
    """[N, 3]"""
    sharpness: Tensor
    """[N]"""


@untraced
def sg_inner_product(lobes: Lobes, lights: Lobes) -> Tensor:
    """[N, 3]: the integral over the sphere of each of N `lobes` times the sum of `lights`. Gradients reach both."""
    packed = _pack("lobes", lobes, None)
    return _SgInnerProduct.call(packed, _pack("lights", lights, packed.device))


def _pack(name: str, lobes: Lobes, device: torch.device | None) -> Tensor:
    amplitude, direction, sharpness = lobes
    amplitude = floats(_OP, f"the amplitude of {name}", amplitude, device)
    if amplitude.shape[1:] != (3,):
        raise shape_error(_OP, f"the amplitude of {name}", "[N, 3]", amplitude)
    direction = shaped(_OP, f"the direction of {name}", direction, amplitude.device, amplitude.shape)
    sharpness = shaped(_OP, f"the sharpness of {name}", sharpness, amplitude.device, amplitude.shape[:1])[:, None]
    return torch.cat([amplitude, sharpness, direction * sharpness, torch.zeros_like(sharpness)], 1)


def _gradient(lobes: Tensor, others: Tensor) -> Tensor:
    grad, kernel = zeros_like(lobes, lobes.device), _PROGRAM.kernel("sg_inner_product_backward", lobes.device)
    kernel.launch(len(lobes) * -(-len(others) // _SHARE), lobes, others, grad, _SHARE, len(lobes), len(others))
    return grad


class _SgInnerProduct(KernelFunction):
    @staticmethod
    def compute(lobes: Tensor, lights: Tensor) -> Tensor:
        out = empty(len(lobes), 3, device=lobes.device)
        kernel = _PROGRAM.kernel("sg_inner_product_forward", lobes.device)
        kernel.launch(len(lobes), lobes, lights, out, len(lobes), len(lights))
        return out

    @staticmethod
    def forward(ctx: Any, lobes: Tensor, lights: Tensor) -> Tensor:
        ctx.save_for_backward(lobes, lights)
        return _SgInnerProduct.compute(lobes, lights)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (lobes, lights), (wants_lobes, wants_lights) = ctx.saved_tensors, ctx.needs_input_grad
        factors = F.pad(grad, (0, 5), value=1)  # folded into the amplitudes, the gradient is that of a plain sum
        weighted = lobes * factors
        grad_lobes = _gradient(weighted, lights) * factors if wants_lobes else None
        return grad_lobes, _gradient(lights, weighted) if wants_lights else None
