"""Light from many spherical Gaussians, without a tensor of all pairs."""

from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Op, Zeros, op, output, trained
from any3d.op.arguments import FLOATS, check_shaped, check_tensor, shape_error
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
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


def sg_inner_product(lobes: Lobes, lights: Lobes) -> Tensor:
    """[N, 3]: the integral over the sphere of each of N `lobes` times the sum of `lights`. Gradients reach both."""
    packed = _pack("lobes", lobes, None)
    return SgInnerProduct.call(packed, _pack("lights", lights, packed.device))


def _pack(name: str, lobes: Lobes, device: torch.device | None) -> Tensor:
    amplitude, direction, sharpness = lobes
    check_tensor(_OP, f"the amplitude of {name}", amplitude, device, FLOATS)
    if amplitude.shape[1:] != (3,):
        raise shape_error(_OP, f"the amplitude of {name}", "[N, 3]", amplitude)
    direction = check_shaped(_OP, f"the direction of {name}", direction, amplitude.device, amplitude.shape)
    sharpness = check_shaped(_OP, f"the sharpness of {name}", sharpness, amplitude.device, amplitude.shape[:1])[:, None]
    return torch.cat([amplitude.float(), sharpness, direction * sharpness, torch.zeros_like(sharpness)], 1)


# A row holds the amplitude, the sharpness, the direction times the sharpness, and a zero.
@op(_OP, lobes=trained("N 8"), lights=trained("M 8"), returns={"out": output("N 3")})
class SgInnerProduct(Op):
    def plan(self) -> None:
        ahead, back = (_KERNELS.kernel(f"{_OP}_{way}", self.device) for way in ("forward", "backward"))
        self.ahead = ahead.bind(self.N, count=self.N, other_count=self.M)
        self.back_to_lobes, self.back_to_lights = (
            back.bind(count * -(-others // _SHARE), share=_SHARE, count=count, other_count=others)
            for count, others in ((self.N, self.M), (self.M, self.N))
        )

    def forward(self, lobes: Tensor, lights: Tensor, out: Tensor) -> None:
        self.ahead(lobes, lights, out)

    def backward(
        self, lobes: Tensor, lights: Tensor, grad_out: Tensor, grad_lobes: Zeros | None, grad_lights: Zeros | None
    ) -> None:
        factors = F.pad(grad_out, (0, 5), value=1)  # folded into the amplitudes, the gradient is that of a plain sum
        weighted = lobes * factors
        if grad_lobes is not None:
            self.back_to_lobes(weighted, lights, grad_lobes)
            grad_lobes *= factors
        if grad_lights is not None:
            self.back_to_lights(lights, weighted, grad_lights)
