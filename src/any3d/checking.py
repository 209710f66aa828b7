"""Self-checks: small real computations on a device, compared with a reference.

Each op has one from its case, in its family's `twins`, and what is no op adds its own to `CHECKS`. `any3d doctor` runs
them all, and a test requires that together they launch every kernel in the package.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import any3d

REPORT_IT = "Please report this with the output of 'any3d doctor --json'."


class Lacking(Exception):
    """Raised by a check where a healthy machine merely lacks something. The doctor prints it as a note."""


class Check(NamedTuple):
    run: Callable[[torch.device], float]
    """Returns the largest relative error that it saw, or raises."""
    tolerance: float
    advice: str = REPORT_IT


CHECKS: dict[str, Check] = {}
"""Those of the modules that have been imported."""


def all_checks() -> dict[str, Check]:
    twins = [f"any3d.{family}.twins" for family in any3d.FAMILIES]
    for module in ("any3d.runtime.checks", *twins, "any3d.cli.doctor.checks"):
        importlib.import_module(module)
    return CHECKS


def relative_error(got: Tensor, want: Tensor) -> float:
    """Infinite if the shapes differ or `got` holds a NaN."""
    if got.shape != want.shape:
        return float("inf")
    got, want = got.detach().cpu().double(), want.detach().cpu().double()
    return ((got - want).norm() / want.norm().clamp_min(1e-30)).nan_to_num(float("inf"), float("inf")).item()


def twin_errors(
    op: Callable[..., Any], twin: Callable[..., Any], inputs: Sequence[Tensor]
) -> tuple[list[float], list[float]]:
    """The errors of each output of `op`, and of each input's gradient, against `twin` in float64 on the CPU."""
    ours = [value.detach().requires_grad_() for value in inputs]
    theirs = [value.detach().cpu().double().requires_grad_() for value in inputs]
    got, want = (out if isinstance(out, tuple) else (out,) for out in (op(*ours), twin(*theirs)))
    errors = [relative_error(a, b) for a, b in zip(got, want, strict=True)]
    if not inputs:
        return errors, []
    cotangents = [torch.randn(out.shape) for out in want]
    grads = []
    for outputs, leaves in ((got, ours), (want, theirs)):
        loss = sum((out * c.to(out)).sum() for out, c in zip(outputs, cotangents, strict=True) if out.requires_grad)
        grads.append(torch.autograd.grad(loss, leaves, materialize_grads=True))  # type: ignore[arg-type]
    return errors, list(map(relative_error, *grads))


def worst_twin_error(op: Callable[..., Any], twin: Callable[..., Any], inputs: Sequence[Tensor]) -> float:
    outputs, gradients = twin_errors(op, twin, inputs)
    return max(outputs + gradients)
