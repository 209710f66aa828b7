"""Spherical harmonics."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.op import Op, indices, op, output, trained
from any3d.op.arguments import INT32_MAX, check_limit, integer, shape_error
from any3d.runtime import Program

MAX_DEGREE = 4

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "harmonics"


def harmonics(degree: int, directions: Tensor, coefficients: Tensor, mask: Tensor | None = None) -> Tensor:
    """The first (degree + 1)^2 of `coefficients` [..., K, 3], summed for `directions` [..., 3] of any length.

    The result is [..., 3], and zero where `mask` [...] is false.
    """
    radii = None
    if mask is not None and isinstance(directions, Tensor):
        if mask.shape != directions.shape[:-1]:
            raise shape_error(_OP, "mask", str(list(directions.shape[:-1])), mask)
        radii = mask.to(directions.device, torch.bool)[..., None].expand(*mask.shape, 2).int()
    return Harmonics.call(directions, coefficients, radii, integer(_OP, "the degree", degree))


def check_degree(op: str, name: str, degree: int, shape: torch.Size, leading: tuple[int, ...]) -> None:
    """`shape` is that of the coefficients."""
    if not 0 <= degree <= MAX_DEGREE:
        raise ValueError(f"{op}: the degree must be from 0 to {MAX_DEGREE}, got {degree}")
    if len(shape) < 2 or shape[:-2] != leading or shape[-1] != 3 or shape[-2] < (degree + 1) ** 2:
        expected = ", ".join([*map(str, leading), f"at least {(degree + 1) ** 2}", "3"])
        raise shape_error(op, name, f"[{expected}] for degree {degree}", shape)


def bind_harmonics(
    device: torch.device,
    degree: int,
    stored: int,
    *,
    scenes: int,
    cameras: int,
    count: int,
    is_color: bool,
    is_split: bool = False,
    **nulls: Any,
) -> tuple[Callable[..., None], Callable[..., None]]:
    """The forward and the backward launch, for `count` Gaussians with `stored` coefficients each."""
    ahead, back = (
        _KERNELS.kernel(name, device, DEGREE=degree, STORED=stored, IS_SPLIT=is_split)
        for name in ("harmonics_forward", "harmonics_backward")
    )
    sizes = {"scenes": scenes, "cameras": cameras, "count": count, **nulls}
    whole_blocks = -(-count // back.block) * back.block
    return ahead.bind(scenes * cameras * count, **sizes, is_color=is_color), back.bind(scenes * whole_blocks, **sizes)


@op(
    _OP,
    directions=trained("*n 3"),
    coefficients=trained("*stored"),
    radii=indices("*n 2").optional,  # zero where the result is to be
    degree=int,
    returns={"values": output("*n 3")},
)
class Harmonics(Op):
    def measure(self) -> None:
        check_degree(_OP, "coefficients", self.degree, self.stored, self.n)
        self.count = math.prod(self.n)
        check_limit(_OP, "the number of directions", self.count, INT32_MAX)

    def plan(self) -> None:
        sizes: dict[str, Any] = {"scenes": 1, "cameras": 1, "count": self.count}
        self.ahead, self.back = bind_harmonics(
            self.device, self.degree, self.stored[-2], **sizes, is_color=False, further=None, eyes=None, viewmats=None
        )

    def forward(self, directions: Tensor, coefficients: Tensor, radii: Tensor | None, values: Tensor) -> None:
        self.ahead(directions, coefficients, radii, values)

    def backward(
        self,
        directions: Tensor,
        coefficients: Tensor,
        radii: Tensor | None,
        grad_values: Tensor,
        grad_directions: Tensor,
        grad_coefficients: Tensor,
    ) -> None:
        gradients = {
            "grad_means": grad_directions,
            "grad_coefficients": grad_coefficients,
            "grad_further": None,
            "grad_eyes": None,
        }
        self.back(directions, coefficients, radii, colors=None, grad_colors=grad_values, **gradients)
