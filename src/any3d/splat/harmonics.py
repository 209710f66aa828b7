"""Spherical harmonics."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.arguments import INT32_MAX, check_limit, floats, integer, shape_error
from any3d.autograd import KernelFunction, untraced
from any3d.runtime import Program, empty, zeros

MAX_DEGREE = 4

_PROGRAM = Program(Path(__file__).with_suffix(".hip"))
_OP = "harmonics"


@untraced
def harmonics(degree: int, directions: Tensor, coefficients: Tensor, mask: Tensor | None = None) -> Tensor:
    """The first (degree + 1)^2 of `coefficients` [..., K, 3], summed for `directions` [..., 3] of any length.

    The result is [..., 3], and zero where `mask` [...] is false.
    """
    directions = floats(_OP, "directions", directions)
    device, leading = directions.device, directions.shape[:-1]
    if directions.shape[-1:] != (3,):
        raise shape_error(_OP, "directions", "[..., 3]", directions)
    coefficients = floats(_OP, "coefficients", coefficients, device)
    degree = read_degree(_OP, "coefficients", degree, coefficients, leading)
    check_limit(_OP, "the number of directions", leading.numel(), INT32_MAX)
    radii = None
    if mask is not None:
        if mask.shape != leading:
            raise shape_error(_OP, "mask", str(list(leading)), mask)
        radii = mask.to(device, torch.bool)[..., None].expand(*leading, 2).int().contiguous()
    return _Harmonics.call(directions, coefficients, radii, degree)


def read_degree(op: str, name: str, degree: Any, coefficients: Tensor, leading: tuple[int, ...]) -> int:
    degree, shape = integer(op, "the degree", degree), coefficients.shape
    if not 0 <= degree <= MAX_DEGREE:
        raise ValueError(f"{op}: the degree must be from 0 to {MAX_DEGREE}, got {degree}")
    if len(shape) < 2 or shape[:-2] != leading or shape[-1] != 3 or shape[-2] < (degree + 1) ** 2:
        expected = ", ".join([*map(str, leading), f"at least {(degree + 1) ** 2}", "3"])
        raise shape_error(op, name, f"[{expected}] for degree {degree}", coefficients)
    return degree


def harmonics_forward(
    inputs: tuple[Any, ...], colors: Tensor, degree: int, counts: tuple[int, int, int], is_color: bool
) -> None:
    """`inputs` is (means, coefficients, eyes, viewmats, radii), and `counts` is (scenes, cameras, Gaussians)."""
    kernel = _PROGRAM.kernel("harmonics_forward", colors.device, DEGREE=degree, STORED=inputs[1].shape[-2])
    kernel.launch(counts[0] * counts[1] * counts[2], *inputs, colors, *counts, is_color)


def harmonics_backward(
    inputs: tuple[Any, ...],
    colors: Tensor | None,
    grad_colors: Tensor,
    grad_means: Tensor | None,
    grad_eyes: Tensor | None,
    degree: int,
    counts: tuple[int, int, int],
) -> Tensor:
    """Returns the gradient of the coefficients, sets `grad_means`, and adds to `grad_eyes`."""
    device, shape, (scenes, cameras, count) = grad_colors.device, inputs[1].shape, counts
    grad_coefficients = (empty if cameras else zeros)(*shape, device=device)
    kernel = _PROGRAM.kernel("harmonics_backward", device, DEGREE=degree, STORED=shape[-2])
    threads = scenes * -(-count // kernel.block) * kernel.block
    kernel.launch(threads, *inputs, colors, grad_colors, grad_means, grad_coefficients, grad_eyes, *counts)
    return grad_coefficients


class _Harmonics(KernelFunction):
    @staticmethod
    def compute(directions: Tensor, coefficients: Tensor, radii: Tensor | None, degree: int) -> Tensor:
        values = empty(*directions.shape, device=directions.device)
        harmonics_forward(
            (directions, coefficients, None, None, radii), values, degree, (1, 1, values.numel() // 3), False
        )
        return values

    @staticmethod
    def forward(ctx: Any, directions: Tensor, coefficients: Tensor, radii: Tensor | None, degree: int) -> Tensor:
        ctx.save_for_backward(directions, coefficients, None, None, radii)
        ctx.degree = degree
        return _Harmonics.compute(directions, coefficients, radii, degree)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_directions, counts = empty(*grad.shape, device=grad.device), (1, 1, grad.numel() // 3)
        grad_coefficients = harmonics_backward(ctx.saved_tensors, None, grad, grad_directions, None, ctx.degree, counts)
        return grad_directions, grad_coefficients, None, None
