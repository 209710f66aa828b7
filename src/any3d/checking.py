"""Self-checks: small real computations on a device, compared with a reference.

Each package lists its own in a module named `checks`, as `CHECKS`. `any3d doctor` runs them all, and a test requires
that together they launch every kernel in the package.
"""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

REPORT_IT = "Please report this with the output of 'any3d doctor --json'."


class Lacking(Exception):
    """Raised by a check where a healthy machine merely lacks something. The doctor prints it as a note."""


class Check(NamedTuple):
    run: Callable[[torch.device], float]
    """Returns the largest relative error that it saw, or raises."""
    tolerance: float
    advice: str = REPORT_IT


def all_checks() -> dict[str, Check]:
    root, checks = Path(__file__).parent, {}
    for path in sorted(root.rglob("checks.py")):
        checks.update(importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts)).CHECKS)
    return checks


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
    cotangents = [torch.randn(out.shape) for out in want]
    grads = []
    for outputs, leaves in ((got, ours), (want, theirs)):
        loss = torch.stack([(out * c.to(out)).sum() for out, c in zip(outputs, cotangents, strict=True)]).sum()
        grads.append(torch.autograd.grad(loss, leaves, materialize_grads=True))
    return list(map(relative_error, got, want)), list(map(relative_error, *grads))


def worst_twin_error(op: Callable[..., Any], twin: Callable[..., Any], inputs: Sequence[Tensor]) -> float:
    outputs, gradients = twin_errors(op, twin, inputs)
    return max(*outputs, *gradients)
